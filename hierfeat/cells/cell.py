"""A cell: one resolved experiment, its identity, and its columns in a table."""

import hashlib
import json
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from hierfeat.cells.options import catalogue
from hierfeat.cells.options.keys import later_keys
from hierfeat.environment import reveal

# Raising this gives every cell a new ID. For a correction to some cells, see `Trainer.revision`.
NUMERICS_VERSION = 1

KEPT = ("weights", "history")

TUNED_PREFIX = "tuned."  # of the columns that say what `auto` settings and formulas came out as
REVISION = "revision"  # in a config: how many corrections have changed the cell's result
SOURCE_KEY = "sha256"  # in a group's config: the digest of the user's files that it depends on

_MEMBERS_OWN = ("lr", "weight_decay", "length", "max_steps", "patience", "validation")
_CANONICAL = json.JSONEncoder(sort_keys=True, allow_nan=False, check_circular=False)


@dataclass(frozen=True)
class Cell:
    """One point of a sweep. Its fields are plain JSON: `Cell(**asdict(cell))` restores it.

    `config` is the whole scientific config: d, n, seed, noise, n_test, dtype, a mapping for each
    group that the trainer uses, and `choices`, which names the option chosen in each group. A plain
    function's has d, n, seed, `function`, `args` and `choices`. A task's has `task` and `args` in
    the place of `target` and `data`.
    """

    config: dict[str, Any]
    memory: float = 0.0  # estimated peak bytes of arrays, without the interpreter and torch
    flops: float = 0.0  # estimated cost, as float32 matrix-product operations; 0 if unknown
    metrics: list[str] = field(default_factory=list)  # those that it is known to report
    files: dict[str, str] = field(default_factory=dict)  # the user's data files: path to SHA-256
    modules: dict[str, list[str]] = field(default_factory=dict)  # the user's code; see `code`
    values: dict[str, float] = field(default_factory=dict)  # of the keys that are formulas in d
    keep: list[str] = field(default_factory=list)  # any of KEPT
    spare: bool = False  # run only if it is needed to refine a crossing
    pilot: bool = field(default=False, kw_only=True)  # `measure` runs it to tune, and not to fit
    # Under `--same-code`: the real version of the code, by name, and each [part, key] that its ID
    # leaves out, as that was a constant in the version that it is filed under.
    aliases: dict[str, str] = field(default_factory=dict, kw_only=True)
    implied: list[list[str]] = field(default_factory=list, kw_only=True)
    cpu_only: bool = field(default=False, kw_only=True)  # its code can't use a GPU
    stack: int = field(default=0, kw_only=True)  # how many such a core trains best together
    alone: str = field(default="", kw_only=True)  # why it has no stack, where it might have
    nudge: int = field(default=0, kw_only=True)  # for `verify`; see `Problem.nudge`
    serial: float = 0.0  # the part of `flops` that neither a GPU nor more cores speed up

    @cached_property
    def id(self) -> str:
        config = self.config
        for part, key in self.implied:
            config = config | {part: {k: v for k, v in config[part].items() if k != key}}
        return _digest(config)

    @cached_property
    def curve_id(self) -> str:
        """The same for cells that differ only in n, which can share a pass over the data."""
        return _digest({**self.config, "n": None, REVISION: None})

    @cached_property
    def stack_id(self) -> str:
        """The same for cells whose networks can be trained together."""
        trainer = {k: v for k, v in self.config["trainer"].items() if k not in _MEMBERS_OWN}
        own = dict.fromkeys(("n", "seed", "noise", "n_test", REVISION))
        return _digest(self.config | own | {"trainer": trainer})

    @property
    def d(self) -> int:
        return int(self.config["d"])

    @property
    def n(self) -> int:
        return int(self.config["n"])

    @property
    def seed(self) -> int:
        return int(self.config["seed"])

    @property
    def trainer(self) -> str:
        """The name of its trainer, or of its function."""
        return str(self.config["choices"][self.method_key])

    @property
    def method_key(self) -> str:
        return "function" if "function" in self.config else "trainer"

    @property
    def method(self) -> str:
        """Such as `trainer=ntk` or `function=my_module.run`."""
        return f"{self.method_key}={self.trainer}"

    def evaluated(self) -> dict[str, Any]:
        """Return a copy of the config with the value of each formula and secret."""
        config: dict[str, Any] = reveal(json.loads(json.dumps(self.config)))
        for key, value in self.values.items():
            group, _, name = key.rpartition(".")
            if name in (part := config.get(group, {}) if group else config):
                part[name] = value
        return config

    def __str__(self) -> str:
        return f"{self.method} d={self.d} n={self.n} seed={self.seed}"


def _digest(config: Mapping[str, Any]) -> str:
    text = _CANONICAL.encode([NUMERICS_VERSION, config])
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def config_columns(config: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten a config: d, n, seed, the group choices, then the other keys by dotted name."""
    choices = config["choices"]
    columns = {key: config[key] for key in ("d", "n", "seed")} | dict(choices)
    for key, value in config.items():
        if key in choices:
            value = catalogue.omitted_keys(key, choices[key]) | value
        if key != "choices":
            flatten_into(key, value, columns)
    return columns


def flatten_into(name: str, value: Any, columns: dict[str, Any]) -> None:
    if isinstance(value, Mapping):
        for key, item in value.items():
            if key != "_target_":
                flatten_into(f"{name}.{key}", item, columns)
    else:
        columns[name] = json.dumps(value) if isinstance(value, list) else value


def is_built_in(name: str) -> bool:
    """Whether a dotted name is that of hierfeat's own code."""
    return name.startswith("hierfeat.")


def file_digest(path: str) -> str:
    return hashlib.sha256(Path(path).expanduser().read_bytes()).hexdigest()


def instantiate(config: Mapping[str, Any], option: Any = None) -> Any:
    """Make the option that one group of a cell's config describes."""
    values = {key: value for key, value in config.items() if key not in ("_target_", SOURCE_KEY)}
    option = option or pkgutil.resolve_name(config["_target_"])
    # An absent key means its former value, which may no longer be the default.
    former = {k: old for k, old in later_keys(option).items() if old != getattr(option, k, old)}
    return option(**former | values)
