"""The keys and options that a user can type, for `--help` and for the shell's completion."""

import textwrap
from collections.abc import Sequence

import yaml

from hierfeat.cells.config.composer import Composer
from hierfeat.cells.config.keys import RunKeys
from hierfeat.cells.experiments.learning_cells import option_class
from hierfeat.cells.options import catalogue
from hierfeat.cells.options.catalogue import GROUPS
from hierfeat.cells.options.keys import declared
from hierfeat.problems.setup import CellKeys
from hierfeat.sweeps.planning.cluster import KINDS
from hierfeat.sweeps.planning.stopping import StopKeys
from hierfeat.sweeps.planning.tuning import Tuning


def options_by_group() -> dict[str, list[str]]:
    return {group: Composer().options(group) for group in (*GROUPS, "cluster")}


def general_keys() -> dict[str, str]:
    """Map each key that belongs to no option to its meaning."""
    classes = (CellKeys, RunKeys, StopKeys, Tuning)
    return {kind.prefix + key[0]: key[3] for kind in classes for key in declared(kind)}


def option_keys(group: str, choice: str) -> dict[str, str]:
    kind = KINDS.get(choice) if group == "cluster" else option_class(group, choice)
    return {f"{group}.{key[0]}": key[3] for key in declared(kind)} if kind else {}


def describe_keys(arguments: Sequence[str]) -> str:
    """List the general keys and the options, with the keys of those that `arguments` choose."""
    defaults = yaml.safe_load((catalogue.CONF / "config.yaml").read_bytes())["defaults"]
    chosen = {
        key: value for entry in defaults if isinstance(entry, dict) for key, value in entry.items()
    }
    chosen |= dict(word.split("=", 1) for word in arguments if "=" in word)
    lines = ["keys:", *(f"  {key:<23} {meaning}" for key, meaning in general_keys().items())]
    for group, names in options_by_group().items():
        lines += ["", textwrap.fill(f"{group}: {', '.join(names)}", 100, subsequent_indent="    ")]
        keys = {
            k: v for name in chosen[group].split(",") for k, v in option_keys(group, name).items()
        }
        lines += [f"  {key:<23} {meaning}" for key, meaning in keys.items()]
    return "\n".join([*lines, "", "`hierfeat sweep trainer=ntk --help` shows that option's keys."])
