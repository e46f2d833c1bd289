"""A measurement's answer: what `fit` makes of its records, and why each group ended."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np

from hierfeat.analysis.estimation.exponents import Exponent, choose_baseline
from hierfeat.analysis.output.summary import Summary
from hierfeat.analysis.output.typeset import to_text
from hierfeat.analysis.tables.assembling import assemble
from hierfeat.analysis.tables.columns import Query
from hierfeat.analysis.tables.curves import Curves, Failures
from hierfeat.cells.cell import config_columns
from hierfeat.measuring.evidence import commonest_cause
from hierfeat.measuring.groups import Group
from hierfeat.measuring.ledger import Ledger
from hierfeat.measuring.terms import Ending, Proposal, Training
from hierfeat.messages import log, note
from hierfeat.store.measurements import StoredMeasurement
from hierfeat.store.records import Store
from hierfeat.store.roles import roles_in, with_roles
from hierfeat.store.table import ID, table_of, with_unfinished
from hierfeat.sweeps.tracking.table import unfinished_cells


@dataclass(frozen=True)
class Stop:
    """An ending that came from the user."""

    reason: Literal["interrupted", "cancelled"]
    message: str


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Measured(Exponent):
    """One group's exponent, with how its measurement went."""

    ending: Ending | Stop
    training: dict[float, Training] = field(default_factory=dict)  # by d, where it has steps
    doubts: Sequence[str] = ()  # the proposer's warnings, beside the fit's own `warnings`
    position: int = 0  # of its group, among those that were asked for


def no_curves(group: Group, d: Sequence[float] = ()) -> Curves:
    """Curves without a result, at these d."""
    question, nothing = group.question, np.full(len(d), np.nan)
    rows = np.array(d, float), np.zeros(len(d), np.intp), nothing, nothing
    axis: dict[str, Any] = {"axis": question.axis, "fixed_d": question.fixed_d}
    chosen: dict[str, dict[float, float]] = {key: {} for key in question.tuned}
    return Curves(
        group.labels, question.metric, bool(question.rising), *rows, **axis, chosen=chosen
    )


def answers(
    store: Store,
    ledgers: Sequence[Ledger],
    proposals: Sequence[Proposal],
    notes: Sequence[StoredMeasurement],
    stop: Ending | Stop,
) -> list[Measured]:
    """Return one for each group, in `fit`'s order. `stop` ends those that have no ending."""
    rising = next((x.rising for x in proposals if x.rising is not None), None)
    fits = _fit(store, ledgers, notes, rising)
    measured = []
    for index in dict.fromkeys([*fits, *range(len(ledgers))]):
        ledger, proposal = ledgers[index], proposals[index]
        question = ledger.group.question
        failures = Failures(failed=len(ledger.failures), cause=commonest_cause(ledger.failures))
        curves = fits.get(index) or replace(no_curves(ledger.group), failures=failures)
        measured.append(
            Measured(
                _without_checked_limits(curves, proposal.training),
                question.threshold,
                question.success_rate,
                ending=proposal.ending or stop,
                training=dict(proposal.training),
                doubts=proposal.warnings,
                position=index,
            )
        )
    return measured


def _without_checked_limits(curves: Curves, training: Mapping[float, Training]) -> Curves:
    """An `auto` limit grows with the length, so where n* holds it doesn't decide n*."""
    if curves.limits is None:
        return curves
    checked = np.isin(curves.d, [d for d, each in training.items() if each.holds])
    is_auto = np.array([bool(x) and x.setting == "auto" for x in curves.limits], bool)
    return replace(curves, limits=np.where(checked & is_auto, np.array(None), curves.limits))


def _fit(
    store: Store, ledgers: Sequence[Ledger], notes: Sequence[StoredMeasurement], rising: bool | None
) -> dict[int, Curves]:
    """Group the runs as `fit` does those of a store. Return the curves by their ledger."""
    owners = {key: index for index, ledger in enumerate(ledgers) for key in ledger.records}
    table = table_of({x.id: x for each in ledgers for x in each.records.values()}.values())
    for state, failures in unfinished_cells(store, set(owners), log.debug).items():
        for index, ledger in enumerate(ledgers):
            own = [x for x in failures if ledger.place_of(config_columns(x.config))]
            owners |= {failure.id: index for failure in own}
            table = with_unfinished(table, state, own)
    table = with_roles(table, notes)
    questions = [ledgers[owners[x]].group.question for x in table.frame[ID]]
    fitted = np.array([not question.chosen_keys for question in questions], bool)
    pilots = np.zeros(len(table), bool)
    for role, rows in roles_in(table).items():
        fitted |= rows & (role.kind == "chosen")
        pilots |= rows & (role.kind == "pilot")
    if not (fitted & table.finished).any():
        return {}
    question = ledgers[0].group.question
    axis = None if question.axis == "d" else question.axis
    query = Query(question.metric, axis=axis, every_run=question.success_rate not in (None, 0.5))
    groups = assemble(table.take(fitted | pilots), query, note, rising, lambda: False)
    found = {owners[curves.cells[0]]: curves for curves in groups}
    if len(found) == len(ledgers):
        return found
    # What tells a group from one that has no result is not in the table.
    return {i: replace(x, group=x.group | ledgers[i].group.labels) for i, x in found.items()}


def summary_of(measured: Sequence[Measured]) -> Summary:
    """Of the groups that have something to fit."""
    fits = [each for each in measured if len(each.curves.n) or each.curves.missing]
    return Summary(fits, choose_baseline(fits, {}))


def as_json(measured: Sequence[Measured]) -> str:
    entries = replace(summary_of(measured), fits=measured).entries()
    for entry, each in zip(entries, measured, strict=True):
        entry["warnings"] += each.doubts
        entry["ending"] = asdict(each.ending)
        entry["training"] = {d: asdict(training) for d, training in each.training.items()}
    return json.dumps(entries, indent=2, allow_nan=False) + "\n"


def as_tables(measured: Sequence[Measured]) -> str:
    return to_text(summary) if (summary := summary_of(measured)).fits else ""
