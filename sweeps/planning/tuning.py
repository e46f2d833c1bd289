"""Choose among a key's values at each d, n and seed, by a validation metric."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from hierfeat.cells.cell import REVISION, Cell, config_columns
from hierfeat.cells.options import BOOLEAN, NULL, TEXT, Option, Rule, setting
from hierfeat.cells.options.rules import is_number
from hierfeat.errors import InputError
from hierfeat.store.candidates import Choice, choose, doubts, prefers_higher
from hierfeat.store.records import Store
from hierfeat.store.tunings import StoredTuning, grid_of
from hierfeat.sweeps.planning.ladder import Results, as_candidate, number

_KEYS = Rule(
    "a key, or a list of keys",
    lambda value: all(
        isinstance(key, str) for key in (value if isinstance(value, list) else [value])
    ),
    lambda value: tuple(sorted(set(value))) if isinstance(value, list) else (value,),
)


@dataclass(frozen=True, kw_only=True)
class Tuning(Option):
    """At each d, n and seed, take the run with the best validation metric."""

    prefix = "tune."
    over: Any = setting([], _KEYS, "The swept keys to choose among")
    by: str | None = setting(None, TEXT | NULL, "The metric that chooses")
    rising: bool | None = setting(
        None, BOOLEAN | NULL, "Whether higher is better. null goes by the metric's name."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.over) != bool(self.by):
            raise InputError(
                "tuning needs both tune.over and tune.by.\n"
                "Write it as in tune.over=trainer.lr tune.by=validation_mse."
            )
        if key := next((x for x in self.over if x in ("d", "n", "seed")), None):
            raise InputError(f"tune.over={key} would pick the luckiest run.\nTune another key.")
        if self.by and self.rising is None:
            cure = "Add tune.rising=true if it is, and tune.rising=false if not."
            object.__setattr__(self, "rising", prefers_higher(self.by, cure))

    def family(self, cell: Cell) -> str:
        """The same for cells that differ only in n and the tuned keys."""
        columns = config_columns(cell.config).items()
        tuned = tuple(f"{key}." for key in ("n", REVISION, *self.over))
        return repr(
            sorted((key, value) for key, value in columns if not f"{key}.".startswith(tuned))
        )

    def stored(self, cells: Sequence[Cell]) -> StoredTuning:
        """What `fit` needs to make the same choices among these cells, which form one grid."""
        return StoredTuning(self.over, str(self.by), bool(self.rising), grid_of(cells))

    def doubts(self, cells: Sequence[Cell], results: Results, store: Store) -> Iterator[str]:
        """Yield the warnings about one method's choices.

        It looks at each curve's largest finished n, which is the nearest to the crossing.
        """
        rungs: dict[str, dict[int, list[Cell]]] = {}
        for cell in cells:
            rungs.setdefault(self.family(cell), {}).setdefault(cell.n, []).append(cell)
        choices: dict[float, list[Choice]] = {}
        for by_n in rungs.values():
            if begun := [n for n, rung in by_n.items() if any(c.id in results for c in rung)]:
                rung = by_n[max(begun)]
                scored = [
                    as_candidate(cell, self.over)._replace(
                        score=number(results, cell, str(self.by))
                    )
                    for cell in rung
                ]
                choices.setdefault(rung[0].d, []).append(choose(scored, bool(self.rising)))

        @cache
        def diverged() -> list[Cell]:
            records = (record for record in store.records(lambda _: None) if record.diverged)
            return [Cell(record.config, values=record.tuned) for record in records]

        def diverging(key: str, d: float) -> list[float]:
            alike = (c for c in diverged() if (c.method, c.d) == (cells[0].method, d))
            values: list[Any] = [as_candidate(cell, [key]).values.get(key) for cell in alike]
            return list(filter(is_number, values))

        return doubts(choices, diverging)
