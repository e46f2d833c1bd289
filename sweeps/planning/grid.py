"""Expand a sweep's blocks into validated cells, grouped as curves."""

import difflib
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import cache
from itertools import pairwise
from typing import Any

from hierfeat.cells.cell import TUNED_PREFIX, Cell, config_columns
from hierfeat.cells.config.builder import CellBuilder
from hierfeat.cells.config.composer import Composer
from hierfeat.cells.config.overrides import Span, no_grid
from hierfeat.cells.options import catalogue, whole
from hierfeat.cells.options.arithmetic import (
    dimensions,
    evaluate_count,
    names_in,
    place_name,
    split_arguments,
)
from hierfeat.cells.options.formulas import formula_value, is_arithmetic
from hierfeat.cells.options.keys import unknown_key
from hierfeat.cells.options.rules import is_number
from hierfeat.errors import InputError
from hierfeat.messages import log
from hierfeat.store.candidates import chosen_on_the_fitted_metric
from hierfeat.store.versions import Versions
from hierfeat.sweeps.planning.ladder import Curve
from hierfeat.sweeps.planning.request import Block
from hierfeat.sweeps.planning.stopping import StopKeys, StoppingRule
from hierfeat.sweeps.planning.tuning import Tuning

MAX_CELLS = 100_000


def expand(
    blocks: Sequence[Block], composer: Composer, versions: Versions
) -> tuple[list[Curve], list[tuple[Tuning, list[Cell]]]]:
    """Return the sweep's curves, and each tuned block's cells for each of its methods."""
    for name, values in (item for block in blocks for item in block.items()):
        if spans := [value for value in values if isinstance(value, Span)]:
            raise no_grid(f"{name}={spans[0]}")
    rules = [(_stop_keys(block), _keys(Tuning, block)) for block in blocks]
    size = sum(
        _size(block) * 2**stop.refine for block, (stop, _) in zip(blocks, rules, strict=True)
    )
    if size > MAX_CELLS:
        raise InputError(
            f"the grid has {size:,} cells, and a sweep may have {MAX_CELLS:,}.\n"
            "Give fewer values, or split it into sweeps that share a store."
        )
    if unswept := {key for _, tuning in rules for key in tuning.over}.difference(*blocks):
        key = min(unswept)
        raise InputError(f"tune.over={key} is not swept.\nGive its values, as in {key}=V1,V2.")
    points, places = [], []
    for index, (block, (stop, tuning)) in enumerate(zip(blocks, rules, strict=True)):
        refine = stop.refine if stop.threshold is not None else 0
        for point, spare in _points(with_needs(block, tuning.by), composer, refine):
            points.append(point)
            places.append((index, spare))

    plans = cache(lambda index, kind: _rule(*rules[index], kind))
    ladders: dict[tuple[str, StoppingRule | None], dict[str, Cell]] = {}
    wanted: dict[tuple[str, StoppingRule | None], dict[str, str]] = {}
    tuned: dict[tuple[int, str], list[Cell]] = {}
    for cell, (index, spare) in zip(composer.cells(points), places, strict=True):
        cell = versions.apply(replace(cell, spare=True) if spare else cell)
        tuning, (rule, metrics) = rules[index][1], plans(index, cell.method_key)
        if tuning.over:
            tuned.setdefault((index, cell.method), []).append(cell)
        if cell.metrics:
            metrics = _reported(cell, metrics, tuning)
        key = tuning.family(cell) if rule and tuning.over else cell.curve_id, rule
        if not (spare and cell.id in ladders.setdefault(key, {})):
            ladders.setdefault(key, {})[cell.id] = cell
        wanted.setdefault(key, {}).update(metrics)
    curves = [
        Curve(sorted(cells.values(), key=lambda cell: cell.n), key[1], metrics=wanted[key])
        for key, cells in ladders.items()
    ]
    return curves, [(rules[index][1], cells) for (index, _), cells in tuned.items()]


def _keys(option: Any, block: Block) -> Any:
    """Make `StopKeys` or `Tuning` from a block's keys with its prefix."""
    known, given = [option.prefix + item.name for item in fields(option)], {}
    for key, values in block.items():
        if f"{key}.".startswith(option.prefix):
            if key not in known:
                raise unknown_key(key, known, "a sweep")
            if len(values) != 1:
                raise InputError(f"{key} takes one value.\nRun a sweep for each.")
            given[key.removeprefix(option.prefix)] = values[0]
    return option(**given)


def _stop_keys(block: Block) -> StopKeys:
    keys: StopKeys = _keys(StopKeys, block)
    given = [key for key in block if key.startswith("stop.")]
    if given and "stop.threshold" not in given:
        raise InputError(f"{given[0]} needs a threshold.\nAdd one: stop.threshold=0.3.")
    return keys


def with_needs(block: Block, metric: str | None) -> Block:
    """Add the key that makes built-in cells report the metric."""
    known = catalogue.metrics().get(metric) if metric and "function" not in block else None
    needs = known and known.needs
    return {needs[0]: [needs[1]]} | block if needs else block


def _rule(stop: StopKeys, tuning: Tuning, kind: str) -> tuple[StoppingRule | None, dict[str, str]]:
    """Return the stopping rule, and the metric that each key asks cells to report."""
    rule = stop.rule("value" if kind == "function" else catalogue.default_metric())
    metrics = {"stop.metric": rule.metric} if rule else {}
    if tuning.by:
        metrics["tune.by"] = tuning.by
        rule = rule and replace(
            rule, tune_by=tuning.by, tune_rising=bool(tuning.rising), tune_over=tuning.over
        )
        if tuning.by == (rule.metric if rule else catalogue.default_metric()):
            log.warning(chosen_on_the_fitted_metric(tuning.by))
    return rule, metrics


def _reported(cell: Cell, metrics: dict[str, str], tuning: Tuning) -> dict[str, str]:
    """Check the metrics against those that the cell is known to report."""
    if tuning.over and config_columns(cell.config).keys().isdisjoint(tuning.over):
        metrics = {key: name for key, name in metrics.items() if key != "tune.by"}
    check_reported(cell, metrics)
    return metrics


def check_reported(cell: Cell, metrics: Mapping[str, str]) -> None:
    """`metrics` gives the one that each key asks for."""
    for key, name in metrics.items():
        if name not in cell.metrics and not name.startswith(TUNED_PREFIX):
            offered = dict.fromkeys(
                [*cell.metrics, *(m.name for m in catalogue.metrics().values() if m.needs)]
            )
            raise InputError(
                f"{key}={name} is not reported by {cell.method}.\nUse one of {', '.join(offered)}."
            )


def _size(block: Block) -> int:
    rungs = sum(ladder[2] if (ladder := _parse_ladder(n)) else 1 for n in block.get("n", [None]))
    return rungs * math.prod(len(values) for key, values in block.items() if key != "n")


def _points(block: Block, composer: Composer, refine: int) -> Iterator[tuple[dict[str, Any], bool]]:
    """Yield each combination of values, and whether it is a spare rung."""
    axes = {k: v for k, v in block.items() if k != "n" and not k.startswith(("stop.", "tune."))}
    builder = CellBuilder()
    counts: dict[str, list[tuple[Any, bool]]] = {}
    used = {name: n for n in block.get("n", ()) for name in _keys_in(n, axes)}
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        if "n" not in block:
            yield point, False
            continue
        d = point["d"] if "d" in point else composer.default_d(point, builder)
        if (place := repr([d, *(point[key] for key in used)])) not in counts:
            keys = {key: _number(key, point[key], n, d) for key, n in used.items()}
            ladder = [
                n
                for value in block["n"]
                for n in _rungs(value, d, {key: keys[key] for key in _keys_in(value, axes)})
            ]
            spare = _spare_rungs(ladder, d, refine) if refine else []
            counts[place] = [(n, False) for n in ladder] + [(n, True) for n in spare]
        for n, is_spare in counts[place]:
            yield point | {"n": n}, is_spare


def _keys_in(n: Any, axes: Block) -> list[str]:
    """The keys other than d that a ladder or a formula for n uses."""
    if not isinstance(n, str) or "${" in n:
        return []
    names = [name for name in names_in(n) if name not in dimensions(1)]
    if unset := [name for name in names if name not in axes]:
        name = unset[0]
        last = {key.rpartition(".")[2]: key for key in axes}
        close = difflib.get_close_matches(name.rpartition(".")[2], last, n=1)
        if not (close or "." in name or _parse_ladder(n)):
            return []  # it is no formula in keys, and the cell's own check of n says so
        cure = f"Use d, D or a key that has a value, as in {name if '.' in name else 'args.s'}=2,4."
        cure = f"Did you mean {last[close[0]]}? {cure}" if close else cure
        raise InputError(f"n={n} uses {name}, which the sweep doesn't set.\n{cure}")
    return names


def _number(key: str, value: Any, n: str, d: Any) -> float:
    """The value of a key that n uses. It may itself be arithmetic in d."""
    if isinstance(value, str) and is_arithmetic(text := value.replace("${d}", "d")):
        value = formula_value(key, text, whole().check("d", d), whole=False)
    if not is_number(value):
        raise InputError(
            f"n={n} uses {key}, whose value {value!r} is not a number.\n"
            f"Give {key} numbers, or give each of its values a block with its own n."
        )
    number: float = value
    return number


def _spare_rungs(ladder: Sequence[Any], d: Any, refine: int) -> list[int]:
    """Every n that `refine` bisections in log n could ask for."""
    counts = sorted({evaluate_count("n", n, whole().check("d", d)) for n in ladder})
    shares = [step / 2**refine for step in range(1, 2**refine)]
    between = {round(a * (b / a) ** share) for a, b in pairwise(counts) for share in shares}
    return sorted(between.difference(counts))


def _parse_ladder(value: Any) -> tuple[str, str, int] | None:
    if not (isinstance(value, str) and value.startswith("ladder")):
        return None
    match = re.fullmatch(r"ladder\((.*)\)", value)
    arguments = split_arguments(match[1]) if match else []
    if (
        len(arguments) != 3
        or not re.fullmatch(r"[0-9]{1,12}", arguments[2])
        or int(arguments[2]) < 2
    ):
        raise InputError(
            f"n={value} is not a ladder.\n"
            "Write ladder(FIRST, LAST, POINTS) with at least 2 points, as in ladder(d**2, d**4, 9)."
        )
    return arguments[0], arguments[1], int(arguments[2])


def _rungs(value: Any, d: Any, keys: Mapping[str, float]) -> list[Any]:
    """A ladder's values of n at this d, evenly spaced in log n. Any other value stands alone."""
    ladder = _parse_ladder(value)
    if ladder is None:
        return [evaluate_count("n", value, whole().check("d", d), keys=keys) if keys else value]
    d = whole().check("d", d)
    first, last = (evaluate_count("n", end, d, keys=keys) for end in ladder[:2])
    if not 0 < first <= last:
        raise InputError(
            f"n={value} runs from {first} to {last} at {place_name(d, keys)}.\n"
            "Start at 1 or more, and end higher."
        )
    steps = ladder[2] - 1
    return [round(first * (last / first) ** (step / steps)) for step in range(steps)] + [last]
