"""Declare a key once: its type, default, rule and meaning."""

import difflib
import inspect
from collections.abc import Iterable
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from typing import Any, ClassVar

from hierfeat.cells.options.rules import Rule
from hierfeat.errors import InputError


def setting(default: Any, rule: Rule, meaning: str = "", *, formerly: Any = MISSING) -> Any:
    """Declare a key as a field of an `Option`. Its YAML line and its manual row come from this.

    A key that is added to a released option must give `formerly`: the value at which the option
    does what it did without the key. Cells leave the key out at that value, and so keep their IDs
    whatever the default becomes.
    """
    metadata = {"rule": rule, "meaning": meaning}
    metadata |= {} if formerly is MISSING else {"formerly": formerly}
    if isinstance(default, list | dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def declared(option: Any) -> list[tuple[str, Any, Rule, str]]:
    """Return each key's name, default, rule and meaning. A class's own keys come first."""
    by_name = {item.name: item for item in fields(option) if "rule" in item.metadata}
    names = [name for base in option.__mro__ for name in inspect.get_annotations(base)]
    defaults = option()
    return [
        (name, getattr(defaults, name), item.metadata["rule"], item.metadata["meaning"])
        for name in dict.fromkeys(names)
        if (item := by_name.get(name))
    ]


def later_keys(option: Any) -> dict[str, Any]:
    """Map each key that was added to a released class to the value that its absence means."""
    declared = fields(option) if is_dataclass(option) else ()
    return {f.name: f.metadata["formerly"] for f in declared if "formerly" in f.metadata}


def unknown_key(key: str, known: Iterable[str], owner: str = "the chosen options") -> InputError:
    """Return the error for a key that isn't among the `known` ones, with the likeliest cure."""
    group = key.rpartition(".")[0]
    siblings = sorted(name for name in known if name.rpartition(".")[0] == group)
    names = {name.rpartition(".")[2]: name for name in [*sorted(known), *siblings]}
    close = difflib.get_close_matches(key.rpartition(".")[2], names, n=1)
    cure = f"Use {', '.join(siblings)}." if siblings else "Remove it."
    cure = f"Did you mean {names[close[0]]}?" if close else cure
    return InputError(f"{key} is not a key of {owner}.\n{cure}")


@dataclass(frozen=True, kw_only=True)
class Option:
    """A frozen dataclass whose `setting` fields are checked when it is made."""

    prefix: ClassVar[str] = ""  # of its keys in a config, such as "trainer."

    def __post_init__(self) -> None:
        for item in fields(self):
            if rule := item.metadata.get("rule"):
                value = rule.read(self.prefix + item.name, getattr(self, item.name))
                object.__setattr__(self, item.name, value)
