"""Split rows into groups that share every setting, and label each by what sets it apart."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from hierfeat.cells.cell import SOURCE_KEY
from hierfeat.cells.options.catalogue import CHOICES, TRAINER_GROUPS
from hierfeat.messages import OnNote
from hierfeat.store.labels import Label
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
    """Choose the settings that name the groups: all that differ.

    An option's name stands for its own keys, so those count only where they differ within it. The
    columns `by` likewise stand for whatever follows from them.
    """

    def split_by(names: Iterable[str]) -> Integers:
        return combine(np.zeros(rows, np.intp), *(settings[x][0] for x in names if x in settings))

    chosen = list(dict.fromkeys(by or (x for x in ("trainer", "function") if x in settings)))
    first = ("trainer.model",), (*CHOICES, "method")  # a user's network, before the groups it lacks
    groups, options = split_by(chosen), split_by([*by, *first[0], *first[1]])
    for name in sorted(settings, key=lambda name: (*(name not in names for names in first), name)):
        codes, values = settings[name]
        if name in chosen or len(values) < 2:
            continue
        owners = split_by([*by, *(x for x in chosen if _stands_for(x, settings[x][1], name))])
        given = np.array([value is not None for value in values])[codes]
        differs = _splits(owners[given], codes[given])
        # An empty value is a difference too, unless another option merely lacks the key.
        differs |= not name.endswith(SOURCE_KEY) and _splits(options, given.astype(np.intp))
        if differs or _splits(groups, codes):
            chosen.append(name)
            groups = combine(groups, codes)
    return chosen


def _splits(groups: Integers, codes: Integers) -> bool:
    return count(groups, codes) > count(groups)


def _stands_for(label: str, values: Sequence[Label], name: str) -> bool:
    """Whether the column `label`, which has these values, accounts for the setting `name`."""
    section = name.partition(".")[0]
    if name.endswith(SOURCE_KEY) and label.startswith(f"{section}."):
        return any(isinstance(x, str) and "." in x for x in values)  # as MODULE.NAME names code
    return label == section or (label == "trainer" and section in (*TRAINER_GROUPS, "predicted"))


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
