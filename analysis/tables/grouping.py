"""Split rows into groups that share every setting, and label each by what sets it apart."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from hierfeat.cells.cell import SOURCE_KEY
from hierfeat.cells.options.catalogue import CHOICES, TRAINER_GROUPS
from hierfeat.messages import OnNote
from hierfeat.store.table import Coded, Integers


def combine(first: Integers, *others: Integers) -> Integers:
    """Number the distinct combinations of some coded columns, from 0."""
    codes = pd.factorize(first)[0]
    for other in others:
        codes = pd.factorize(codes * (int(other.max()) + 1) + other)[0]
    return codes


def count(*columns: Integers) -> int:
    return int(combine(*columns).max()) + 1


def breaks_curves(codes: Integers, curve: Integers, n: Integers) -> bool:
    """Whether grouping by a column would leave most curves with a single n."""
    return count(curve, n, codes) < 2 * count(curve, codes) and count(curve, codes) > count(curve)


def curve_codes(rows: pd.DataFrame, fresh_seeds: bool) -> tuple[Integers, Integers, Integers]:
    """Number each row's d, its curve and its n."""
    d, n = (pd.factorize(rows[axis])[0] for axis in ("d", "n"))
    return d, d if fresh_seeds else combine(d, rows["seed"].to_numpy()), n


def label_columns(settings: Mapping[str, Coded], by: Sequence[str], rows: int) -> list[str]:
    """Choose the settings that name the groups: those that differ, less those that others imply."""
    chosen = list(dict.fromkeys(by or (x for x in ("trainer", "function") if x in settings)))
    groups = combine(np.zeros(rows, np.intp), *(settings[name][0] for name in chosen))
    first = ("trainer.model",), (*CHOICES, "method")  # a user's network, before the groups it lacks
    for name in sorted(settings, key=lambda name: (*(name not in names for names in first), name)):
        if name in chosen:
            continue
        codes, values = settings[name]
        finer = combine(groups, codes)
        section = name.partition(".")[0]
        follows = section in chosen or section in (*TRAINER_GROUPS, "predicted")
        differs = sum(value is not None for value in values) > 1
        if finer.max() > groups.max() or (differs and not follows and not by):
            chosen.append(name)
            groups = finer
    return chosen


def note_splits(
    settings: Iterable[tuple[str, Integers]],
    d: Integers,
    curve: Integers,
    n: Integers,
    on_note: OnNote,
) -> None:
    """Name the settings that follow d or n, and so leave their groups too small to fit."""
    for name, codes in settings:
        if count(codes) == 1 or name in ("trainer", "function", "predicted"):
            continue
        if name.endswith(SOURCE_KEY):
            continue
        if breaks_curves(codes, curve, n):
            axis = "n"
        elif count(d) >= 3 and count(codes, d) in (count(d), count(codes)):
            axis = "d"
        else:
            continue
        on_note(
            f"{name} changes with {axis}, and rows that differ in it are never pooled. "
            f"If it is meant to, give --ignore {name}."
        )
