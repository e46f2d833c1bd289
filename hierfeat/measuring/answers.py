"""A measurement's answer: what `fit` makes of its records, and why each group ended."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from hierfeat.analysis.estimation.exponents import Exponent, choose_baseline, fit
from hierfeat.analysis.importing.spelling import as_text
from hierfeat.analysis.importing.values import parse_label
from hierfeat.analysis.output.summary import Summary
from hierfeat.analysis.output.typeset import to_text
from hierfeat.analysis.tables.curves import Curves
from hierfeat.analysis.tables.export import tabulate
from hierfeat.measuring.groups import Group
from hierfeat.measuring.ledger import Ledger
from hierfeat.measuring.terms import Ending, Proposal
from hierfeat.messages import note
from hierfeat.store.measurements import FIRST_PILOT_SEED, TUNED


@dataclass(frozen=True)
class Stop:
    """An ending that came from the user."""

    reason: Literal["interrupted", "cancelled"]
    message: str


@dataclass(frozen=True)
class Tuned:
    """A tuned key's value at each d, and the exponent with which that follows d."""

    values: dict[int, float]
    exponent: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Measured(Exponent):
    """One group's exponent, with how its measurement went."""

    ending: Ending | Stop
    tuned: dict[str, Tuned] = field(default_factory=dict)
    doubts: Sequence[str] = ()  # the proposer's warnings, beside the fit's own `warnings`
    position: int = 0  # of its group, among those that were asked for


def no_curves(group: Group, d: Sequence[int] = ()) -> Curves:
    """Curves without a result, at these d."""
    question, nothing = group.question, np.full(len(d), np.nan)
    seeds, rising = np.zeros(len(d), np.intp), bool(question.rising)
    return Curves(
        group.labels, question.metric, rising, np.array(d, float), seeds, nothing, nothing
    )


def answers(
    ledgers: Sequence[Ledger], proposals: Sequence[Proposal], stop: Ending | Stop
) -> list[Measured]:
    """Return one for each group, in `fit`'s order. `stop` ends those that have no ending."""
    fits = _fit(ledgers, proposals)
    measured = []
    for index in dict.fromkeys([*fits, *range(len(ledgers))]):
        group, proposal = ledgers[index].group, proposals[index]
        tuned = {
            key: Tuned(
                {int(d): group.named(values)[key] for d, values in sorted(proposal.chosen.items())},
                *(float(x) if np.isfinite(x) else None for x in proposal.exponents.get(key, ())),
            )
            for key in group.question.tuned
        }
        measured.append(
            Measured(
                fits[index].curves if index in fits else no_curves(group),
                group.question.threshold,
                group.question.success_rate,
                ending=proposal.ending or stop,
                tuned=tuned,
                doubts=proposal.warnings,
                position=index,
            )
        )
    return measured


def _fit(ledgers: Sequence[Ledger], proposals: Sequence[Proposal]) -> dict[int, Exponent]:
    """Fit the groups that have records together, as `fit` on the store does."""
    records, owners = [], {}
    for index, (ledger, proposal) in enumerate(zip(ledgers, proposals, strict=True)):
        for (d, _, seed, values), record in ledger.records.values():
            if not values or (seed < FIRST_PILOT_SEED and proposal.chosen.get(d) == values):
                records.append(record)
                owners[record.id] = index
    if not records:
        return {}
    header, rows = tabulate(records, with_id=True)
    frame = pd.DataFrame(rows, columns=header, dtype=object)
    owner = frame.pop("id").map(owners)
    for index, ledger in enumerate(ledgers):
        for key in ledger.group.question.tuned if index in owners.values() else ():
            frame.loc[owner == index, key] = TUNED
    question = ledgers[0].group.question
    rising = next((x.rising for x in proposals if x.rising is not None), question.rising)
    options: Any = {"success_rate": question.success_rate, "rising": rising, "on_note": note}
    settings = {index: ledgers[index].group.settings for index in set(owners.values())}
    return {
        min(settings, key=lambda index: _differences(settings[index], each.curves)): each
        for each in fit(frame, question.metric, question.threshold, **options)
    }


def _differences(settings: Mapping[str, Any], curves: Curves) -> int:
    found = curves.settings
    return sum(parse_label(as_text(settings.get(key))) != found[key] for key in found)


def summary_of(measured: Sequence[Measured]) -> Summary:
    """Of the groups that have something to fit."""
    fits = [each for each in measured if len(each.curves.n) or each.curves.missing]
    return Summary(fits, choose_baseline(fits, {}))


def as_json(measured: Sequence[Measured]) -> str:
    entries = replace(summary_of(measured), fits=measured).entries()
    for entry, each in zip(entries, measured, strict=True):
        entry["warnings"] += each.doubts
        entry["ending"] = asdict(each.ending)
        entry["tuned"] = {key: asdict(tuned) for key, tuned in each.tuned.items()}
    return json.dumps(entries, indent=2, allow_nan=False) + "\n"


def as_tables(measured: Sequence[Measured]) -> str:
    return to_text(summary) if (summary := summary_of(measured)).fits else ""
