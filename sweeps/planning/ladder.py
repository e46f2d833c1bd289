"""A curve: the cells that differ only in n, which one worker runs in one pass."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any

from hierfeat.cells.cell import TUNED_PREFIX, Cell, config_columns
from hierfeat.store.candidates import Candidate, candidate_name, choose
from hierfeat.store.goal import Goal
from hierfeat.store.records import DIVERGED
from hierfeat.sweeps.planning.stopping import StoppingRule

Results = Mapping[str, Mapping[str, float]]  # the metrics of finished cells, by id


def number(results: Results, cell: Cell, metric: str) -> float | None:
    """Return a cell's metric, or its tuned value of that name. Else NaN if it diverged, or None."""
    found = results.get(cell.id, {})
    absent = math.nan if found.get(DIVERGED) else None
    return found.get(metric, found.get(TUNED_PREFIX + metric, absent))


def as_candidate(cell: Cell, over: Sequence[str]) -> Candidate:
    """The cell as one of those that a tuning chooses among, as yet without a score."""
    columns = config_columns(cell.config)
    settings = {key: columns[key] for key in over if columns.get(key) is not None}
    values = {key: cell.values.get(key, value) for key, value in settings.items()}
    return Candidate(candidate_name(settings), values, None)


@dataclass(frozen=True)
class Curve:
    """`cells` is the ladder, in increasing n. Under tuning, a rung has a cell for each candidate.

    `assigned` names those that a launch is to run. The others are finished or queued elsewhere,
    and are kept because the stopping rule reads them.
    """

    cells: list[Cell]
    rule: StoppingRule | None = None
    assigned: frozenset[str] = frozenset()
    metrics: dict[str, str] = field(default_factory=dict)  # those that it must report, by key

    @property
    def d(self) -> int:
        return self.cells[0].d

    @property
    def trainer(self) -> str:
        return self.cells[0].trainer

    @property
    def kind(self) -> str:
        return f"{self.cells[0].method} d={self.d}"

    @property
    def work(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.id in self.assigned]

    @cached_property
    def memory(self) -> float:
        # Most functions have no estimate, and finding the cells' IDs takes time.
        return max(c.memory for c in self.work) if any(c.memory for c in self.cells) else 0.0

    @cached_property
    def _rungs(self) -> list[list[Cell]]:
        return [list(rung) for _, rung in groupby(self.cells, key=lambda cell: cell.n)]

    @cached_property
    def _candidates(self) -> dict[str, Candidate]:
        over = self.rule.tune_over if self.rule else ()
        return {cell.id: as_candidate(cell, over) for cell in self.cells}

    def _value(self, rung: list[Cell], results: Results) -> float | None:
        """The rule's metric on a rung, from the candidate that `fit` will take."""
        assert self.rule is not None
        best: int | None = 0
        if (by := self.rule.tune_by) and len(rung) > 1:
            scored = [self._candidates[c.id]._replace(score=number(results, c, by)) for c in rung]
            best = choose(scored, self.rule.tune_rising).best
        return None if best is None else number(results, rung[best], self.rule.metric)

    def _values(self, results: Results) -> list[float | None]:
        return [self._value(rung, results) for rung in self._rungs if not rung[0].spare]

    def stop(self, results: Results) -> int | None:
        """How many of the ladder's rungs the rule lets it run, or None where it hasn't stopped."""
        return self.rule.rungs_needed(self._values(results)) if self.rule else None

    def goal(self, results: Results) -> Goal | None:
        """The rule's goal, in the direction that the results show, if they do."""
        return self.rule.directed(self._values(results)) if self.rule else None

    def needed(self, results: Results) -> list[Cell]:
        """The cells that the results so far call for, in the order in which to run them."""
        if self.rule is None:
            return self.cells
        ladder = [rung for rung in self._rungs if not rung[0].spare][: self.stop(results)]
        cells = [cell for rung in ladder for cell in rung]
        return cells + list(self._bisect(ladder, results)) if self.rule.refine else cells

    def _bisect(self, ladder: list[list[Cell]], results: Results) -> Iterator[Cell]:
        """Yield the spare rungs that close in on the last crossing, as far as results tell."""
        assert self.rule is not None
        if (goal := self.goal(results)) is None:
            return
        measured = [(x[0].n, v) for x in ladder if (v := self._value(x, results)) is not None]
        sides = [(n, goal.reached(value)) for n, value in measured]
        gaps = [(low, high) for (low, was), (high, now) in pairwise(sides) if now and not was]
        low, high = gaps[-1] if gaps else (0, 0)
        between = [rung for rung in self._rungs if rung[0].spare and low < rung[0].n < high]
        for _ in range(self.rule.refine):
            if not between:
                return
            middle = len(between) // 2
            yield from between[middle]
            if (value := self._value(between[middle], results)) is None:
                return
            between = between[:middle] if goal.reached(value) else between[middle + 1 :]

    def missing(self, results: Results) -> list[Cell]:
        """The cells without a result that it may yet need."""
        missing = [cell for cell in self.needed(results) if cell.id not in results]
        # Here one more result can call for cells that aren't needed now.
        if missing and self.rule and (self.rule.refine or self.rule.tune_by):
            return [cell for cell in self.cells if cell.id not in results]
        return missing

    def unreported(self, results: Results) -> str | None:
        """Return an error message if its finished cells lack a metric that the sweep goes by."""
        done = [cell for cell in self.cells if cell.id in results] if self.metrics else []
        done = [cell for cell in done if not results[cell.id].get(DIVERGED)]
        if len(done) < min(2, len(self.cells)):
            return None
        for key, metric in self.metrics.items():
            if all(number(results, cell, metric) is None for cell in done):
                names = ", ".join(x for x in results[done[0].id] if not x.startswith(TUNED_PREFIX))
                return f"{key}={metric} is not reported by {done[0].method}.\nUse one of {names}."
        return None

    def to_json(self) -> dict[str, Any]:
        names = Cell.__dataclass_fields__
        cells = [{k: v for k, v in vars(c).items() if v and k in names} for c in self.cells]
        content = {"cells": cells, "rule": self.rule and asdict(self.rule), "metrics": self.metrics}
        return content | {"assigned": sorted(self.assigned)}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Curve":
        if rule := content["rule"]:
            rule = StoppingRule(**rule | {"tune_over": tuple(rule.get("tune_over", ()))})
        cells = [Cell(**cell) for cell in content["cells"]]
        return cls(cells, rule, frozenset(content["assigned"]), content.get("metrics", {}))
