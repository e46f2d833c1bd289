"""A measurement's answer: what `fit` makes of its records, and why each group ended."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

import numpy as np

from hierfeat.analysis.estimation.exponents import Exponent, choose_baseline
from hierfeat.analysis.output.summary import Summary
from hierfeat.analysis.output.typeset import to_text
from hierfeat.analysis.tables.assembling import assemble
from hierfeat.analysis.tables.columns import Query
from hierfeat.analysis.tables.curves import Curves
from hierfeat.measuring.groups import Group
from hierfeat.measuring.ledger import Ledger
from hierfeat.measuring.terms import Ending, Proposal
from hierfeat.messages import note
from hierfeat.store.roles import roles_in, with_roles
from hierfeat.store.table import ID, table_of


@dataclass(frozen=True)
class Stop:
    """An ending that came from the user."""

    reason: Literal["interrupted", "cancelled"]
    message: str


@dataclass(frozen=True)
class TunedKey:
    """A tuned key's value at each d, and the exponent with which that follows d."""

    values: dict[int, float]
    exponent: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Measured(Exponent):
    """One group's exponent, with how its measurement went."""

    ending: Ending | Stop
    tuned: dict[str, TunedKey] = field(default_factory=dict)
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
            key: TunedKey(
                {int(d): group.named(values)[key] for d, values in sorted(proposal.chosen.items())},
                *(float(x) if np.isfinite(x) else None for x in proposal.exponents.get(key, ())),
            )
            for key in group.question.tuned
        }
        measured.append(
            Measured(
                fits.get(index) or no_curves(group),
                group.question.threshold,
                group.question.success_rate,
                ending=proposal.ending or stop,
                tuned=tuned,
                doubts=proposal.warnings,
                position=index,
            )
        )
    return measured


def _fit(ledgers: Sequence[Ledger], proposals: Sequence[Proposal]) -> dict[int, Curves]:
    """Group the records as `fit` does those of a store. Return the curves by their ledger."""
    pairs = list(zip(ledgers, proposals, strict=True))
    owners = {key: index for index, ledger in enumerate(ledgers) for key in ledger.records}
    table = table_of({x.id: x for each in ledgers for _, x in each.records.values()}.values())
    table = with_roles(table, [ledger.group.note(proposal) for ledger, proposal in pairs])
    fitted = np.array([not ledgers[owners[key]].group.question.tuned for key in table.frame[ID]])
    for role, rows in roles_in(table).items():
        fitted |= rows & (role.kind == "chosen")
    if not fitted.any():
        return {}
    question = ledgers[0].group.question
    rising = next((x.rising for x in proposals if x.rising is not None), question.rising)
    query = Query(question.metric, every_run=question.success_rate not in (None, 0.5))
    return {owners[str(x.cell)]: x for x in assemble(table.take(fitted), query, note, rising)}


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
