"""The names that a user gives to groups, columns and metrics, in figures and rounded tables."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from hierfeat.analysis.tables.curves import Curves, group_name
from hierfeat.errors import InputError
from hierfeat.store.labels import Label

Labels = Mapping[str, str]  # each old name, to the new one


def names_of(groups: Iterable[Curves]) -> list[str]:
    """Whatever can be renamed: a group's name, a word of it, a column, a value and the metric."""
    names = []
    for curves in groups:
        names += [curves.name, group_name(curves.group), curves.metric, *curves.chosen]
        for key, value in curves.group.items():
            names += [group_name({key: value}), key]
            if isinstance(value, str):
                names.append(value)
    return list(dict.fromkeys(names))


def check_labels(labels: Labels, names: Collection[str]) -> None:
    for old, new in labels.items():
        if old not in names:
            shown = ", ".join(map(repr, list(names)[:20])) + (", .." if len(names) > 20 else "")
            raise InputError(
                f"there is no {old!r} to label.\nGive OLD=NEW, with OLD one of: {shown}."
            )
        if not (isinstance(new, str) and new.strip()):
            raise InputError(f"the label for {old} is no text.\nGive OLD=NEW.")


def read_labels(words: Sequence[str], names: Collection[str]) -> dict[str, str]:
    """Both sides of OLD=NEW may hold an equals sign, so OLD is the longest name that fits."""
    labels = {}
    for word in words:
        fitting = [name for name in names if word.startswith(f"{name}=")]
        old = max(fitting, key=len, default=word.rpartition("=")[0] or word)
        new = word[len(old) + 1 :]
        # In lr=0.2=slow, where no group has lr=0.2, the column lr is not what is meant.
        if "=" in new and any(name.startswith(f"{old}=") for name in names):
            old, _, new = word.rpartition("=")
        labels[old] = new
    check_labels(labels, names)
    return labels


def group_label(group: Mapping[str, Label], labels: Labels) -> str:
    """A group's name, with the user's words for the whole of it or for its parts."""
    if (name := group_name(group)) in labels or not (group and labels):
        return labels.get(name, name)
    words = []
    for key, value in group.items():
        word = group_name({key: value})
        shown = labels.get(value, value) if isinstance(value, str) else value
        words.append(labels.get(word) or group_name({labels.get(key, key): shown}))
    return " ".join(words)


def curves_label(curves: Curves, labels: Labels) -> str:
    suffix = " (predicted)" if curves.predicted else ""
    return labels.get(curves.name) or group_label(curves.group, labels) + suffix
