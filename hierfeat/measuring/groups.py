"""A group: the settings that share one k, and how to make its cell at any d, n and seed."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from hierfeat.cells.cell import REVISION, SOURCE_KEY, Cell, config_columns
from hierfeat.cells.config.builder import CellBuilder
from hierfeat.cells.config.composer import Composer
from hierfeat.cells.options.rules import is_number
from hierfeat.errors import InputError
from hierfeat.measuring.terms import Ladder, Place, Proposal, Question, Run, Values
from hierfeat.store.limits import LENGTH, STEPS, met_limit, set_limit
from hierfeat.store.measurements import StoredMeasurement, is_pilot
from hierfeat.store.records import Record
from hierfeat.store.versions import Versions


@dataclass(frozen=True)
class Planner:
    """Makes cells. It reads a user's code once, so an edit doesn't reach a running measurement."""

    composer: Composer
    versions: Versions
    builder: CellBuilder = field(default_factory=CellBuilder)

    def cell(self, point: Mapping[str, Any]) -> Cell:
        return self.versions.apply(self.composer.cell(point, self.builder))


def shared_columns(columns: Mapping[str, Any], question: Question) -> dict[str, Any]:
    """Those of a cell's columns that every cell of its group has."""
    own = (question.axis, "n", "seed", REVISION, *question.chosen_keys)
    return {key: value for key, value in columns.items() if key not in own}


@dataclass(frozen=True)
class Group:
    question: Question
    point: dict[str, Any]  # the user's keys, without the axis and those that are tuned
    sample: Cell  # any one of its cells
    planner: Planner
    labels: dict[str, Any] = field(default_factory=dict)  # what tells it from the other groups

    @property
    def settings(self) -> dict[str, Any]:
        return shared_columns(config_columns(self.sample.config), self.question)

    def cell(self, d: float, n: int, seed: int, values: Values, length: int = 1) -> Cell:
        """Raises InputError where planning refuses it."""
        place = {self.question.axis: d, "n": int(n), "seed": int(seed)}
        place |= {LENGTH: length} if length > 1 else {}
        cell = _with_code_of(
            self.sample, self.planner.cell(self.point | self.named(values) | place)
        )
        return replace(cell, pilot=True) if values and is_pilot(seed, None) else cell

    @property
    def wanted(self) -> dict[str, str]:
        """The metric that its curves must report, by the option that asks for it."""
        return {"--metric": self.question.metric}

    def run_of(self, place: Place, record: Record) -> Run:
        metric = self.question.metric
        value = record.numbers().get(metric, math.inf if record.diverged else math.nan)
        cause = f"it reported no {metric}" if math.isnan(value) else ""
        run = Run(*place[:4], value, record.seconds, cause, length=place[4], id=record.id)
        if not {"steps", "epochs"} <= record.tuned.keys():
            return run
        row = record.settings() | record.outcomes()
        limited = met_limit(row) and set_limit(row) is not None
        return run._replace(steps=row[STEPS], epochs=record.tuned["epochs"], limited=limited)

    def note(self, proposal: Proposal, runs: Iterable[Run] = ()) -> StoredMeasurement:
        """What `fit` needs to read the group's cells as the proposer does."""
        question = self.question
        chosen = {d: list(self.named(values).values()) for d, values in proposal.chosen.items()}
        others: set[tuple[float, ...]] = set()
        if question.lengthens:
            # The runs that are wanted next are noted too, as they may be interrupted.
            lengths = {ladder.d: ladder.length for ladder in proposal.ladders}
            lengths |= {d: each.length for d, each in proposal.training.items()}
            known = chosen if question.tuned else lengths
            chosen = {d: [*chosen.get(d, ()), lengths[d]] for d in known}
            every: list[Run | Ladder] = [*runs, *proposal.ladders]
            others = {(x.d, *x.values, x.length) for x in every if x.length != lengths.get(x.d)}
        return StoredMeasurement(
            self.settings,
            question.chosen_keys,
            chosen,
            question.metric,
            question.threshold,
            question.rising if proposal.rising is None else bool(proposal.rising),
            stated=question.rising is not None,
            axis=question.axis,
            abandoned=tuple(sorted(others)),
            success_rate=question.success_rate,
        )

    def named(self, values: Values) -> dict[str, float]:
        pairs = zip(self.question.tuned.items(), values, strict=True)
        return {key: round(x) if interval.step else float(x) for (key, interval), x in pairs}

    def values(self, columns: Mapping[str, Any]) -> Values | None:
        """A cell's values of the tuned keys, or None if one is a formula or `auto`."""
        found = [columns.get(key) for key in self.question.tuned]
        return tuple(float(x or 0) for x in found) if all(map(is_number, found)) else None


def _with_code_of(sample: Cell, cell: Cell) -> Cell:
    """A job's environment may differ from the launcher's, which the IDs are to follow."""
    if cell.files != sample.files and cell.files.keys() == sample.files.keys():
        raise InputError(f"{', '.join(cell.files)} has changed since the measurement began.")
    if not (cell.modules and cell.files.keys() == sample.files.keys()):
        return cell
    digests = {
        group: part | {SOURCE_KEY: sample.config[group][SOURCE_KEY]}
        for group, part in cell.config.items()
        if isinstance(part, dict) and SOURCE_KEY in part
    }
    return replace(cell, config=cell.config | digests, aliases=sample.aliases)
