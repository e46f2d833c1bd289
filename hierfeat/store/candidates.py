"""Choose among the runs of one rung that differ only in some tuned keys, and judge the choice."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from hierfeat.cells.options.rules import is_number
from hierfeat.errors import InputError
from hierfeat.store.goal import direction

Diverging = Callable[[str, float], Collection[float]]  # a key and a d, to the values that diverged


class Candidate(NamedTuple):
    name: str  # such as "args.lr=0.1/d"
    values: Mapping[str, Any]  # of the tuned keys, with formulas evaluated
    score: float | None  # None where it has no result, and NaN where it diverged


class Choice(NamedTuple):
    best: int | None  # its position among the candidates. None if none has a result.
    name: str
    edges: Mapping[str, tuple[int, float]]  # -1 at a key's smallest value or 1 at its largest
    missing: Sequence[str]  # the names of the candidates that have no result


def choose(candidates: Sequence[Candidate], rising: bool) -> Choice:
    """Take the best score. In a tie take the run furthest inside the grid, then the lowest values.

    A run that diverged is taken only where all did, and a lone one needs no score.
    """
    if len(candidates) == 1:
        return Choice(0, candidates[0].name, {}, [])
    ranks = {
        index: math.inf if math.isnan(score) else -score if rising else score
        for index, (_, _, score) in enumerate(candidates)
        if score is not None
    }
    missing = [each.name for each in candidates if each.score is None]
    if not ranks:
        return Choice(None, "", {}, missing)
    least, judged = min(ranks.values()), [candidates[index] for index in ranks]
    edges = {i: _edges(candidates[i], judged) for i, rank in ranks.items() if rank == least}
    best = min(edges, key=lambda index: (len(edges[index]), _order(candidates[index])))
    # Where a candidate is missing, the grid may well hold the best value.
    return Choice(best, candidates[best].name, {} if missing else edges[best], missing)


def prefers_higher(metric: str, cure: str) -> bool:
    """The direction of a metric that chooses. A wrong guess would take the worst runs."""
    if (rising := direction(metric)) is None:
        raise InputError(f"the name {metric} doesn't say whether higher is better.\n{cure}")
    return rising


def _edges(candidate: Candidate, grid: Sequence[Candidate]) -> dict[str, tuple[int, float]]:
    edges = {}
    for key, value in candidate.values.items():
        values = [other.values.get(key) for other in grid]
        numbers: list[Any] = [x for x in values if is_number(x)]
        if len(numbers) == len(values) and (
            side := (value == max(numbers)) - (value == min(numbers))
        ):
            edges[key] = side, value
    return edges


def _order(candidate: Candidate) -> list[tuple[float, str]]:
    values = (value for _, value in sorted(candidate.values.items()))
    return [(x, "") if is_number(x) else (math.inf, str(x)) for x in values]


def candidate_name(settings: Mapping[str, Any]) -> str:
    spelled = {k: f"{v:.10g}" if is_number(v) else str(v) for k, v in sorted(settings.items())}
    return " ".join(f"{key}={value}" for key, value in spelled.items())


def chosen_on_the_fitted_metric(metric: str) -> str:
    return (
        f"runs are chosen on {metric}, the very metric that is fitted, which makes n* too small. "
        "Choose on a validation metric."
    )


def doubts(
    choices: Mapping[float, Sequence[Choice]], diverging: Diverging, axis: str = "d"
) -> Iterator[str]:
    """Yield the warnings about one method's choices, given those near the crossing at each d."""

    def listed(values: Collection[float]) -> str:
        return f"{axis}=" + ",".join(f"{d:.10g}" for d in sorted(values))

    every = [(d, choice) for d, here in choices.items() for choice in here]
    absent: dict[tuple[str, str], list[str]] = {}
    for name in sorted({name for _, choice in every for name in choice.missing}):
        where = {d for d, choice in every if name in choice.missing}
        won = {d for d, choice in every if choice.name == name}
        absent.setdefault((listed(where), listed(won) if won else ""), []).append(name)
    for (where_, won_), names in absent.items():
        yield (
            f"{' and '.join(names)}{won_ and f', the best at {won_},'} is missing at {where_}, "
            "where it crashed or wasn't run. The next best takes its place, which can bend k."
        )
    for key in sorted({key for _, choice in every for key in choice.edges}):
        for side, end in ((-1, "smallest"), (1, "largest")):
            found = []
            for d, here in choices.items():
                at = [c.edges[key][1] for c in here if c.edges.get(key, (0,))[0] == side]
                mostly = at and 2 * len(at) >= len(here)
                if mostly and not any(side * (x - at[0]) > 0 for x in diverging(key, d)):
                    found.append(d)
            if found:
                yield (
                    f"the best {key} is at the grid's edge, its {end} value, at {listed(found)}. "
                    "Widen the grid."
                )
