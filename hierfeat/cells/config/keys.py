"""The top-level keys that every kind of experiment has."""

from dataclasses import dataclass
from typing import Any

from hierfeat.cells.cell import KEPT
from hierfeat.cells.host.machine import DEVICES
from hierfeat.cells.options import FORMULA, NULL, TABLE, Option, Rule, one_of, setting, whole

LAUNCH_KEYS = ("store", "device", "cluster")  # where a cell runs is no part of what it is
NAME = Rule("one name, as text", lambda value: isinstance(value, str) and value != "")
_KEEP = Rule(
    "any of weights and history",
    lambda value: all(word in KEPT for word in (value if isinstance(value, list) else [value])),
    lambda value: [word for word in KEPT if word in value],
)


@dataclass(frozen=True, kw_only=True)
class RunKeys(Option):
    """The top-level keys of every kind of experiment."""

    n: int | str = setting(
        4096,
        whole() | FORMULA,
        "Every sample that the method sees, such as 4096, 1e5, 4*d**2 or 12*D",
    )
    device: str = setting("auto", one_of(*DEVICES), "auto takes a GPU for cells that can use one")
    store: str = setting("results", NAME, "The folder of results")
    keep: list[str] = setting(
        [], _KEEP, "What to store beside each record, such as [weights,history]"
    )
    function: str | None = setting(
        None, NAME | NULL, "MODULE.NAME of a function to run in place of the groups"
    )
    task: str | None = setting(
        None, NAME | NULL, "MODULE.NAME of a function (d, n, seed) -> (x, y), for target and data"
    )
    args: dict[str, Any] = setting({}, TABLE, "The other arguments of either, as in args.lr=0.1")
