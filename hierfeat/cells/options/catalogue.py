"""What sweeps and analysis may ask about the methods and metrics that come with hierfeat.

They import none of those. The answers are in catalogue.yaml, which `make generate` writes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

CONF = Path(__file__).parents[2] / "conf"
FACTS = Path(__file__).with_suffix(".yaml")

GROUPS = ("target", "data", "activation", "network", "trainer")
TRAINER_GROUPS = ("activation", "network")  # a trainer may choose these itself, or not use them
TASK_GROUPS = ("target", "data")  # a task takes their place
FUNCTIONS = ("function", "task")  # the keys that name a function, which takes `args`
CHOICES = (*FUNCTIONS, *GROUPS)


@dataclass(frozen=True)
class Metric:
    name: str
    meaning: str
    label: str = ""  # in figures
    rising: bool = False  # whether it improves upwards
    needs: Sequence[Any] | None = None  # the key and value that make cells report it


@dataclass(frozen=True)
class Look:
    """How a method is drawn. The colours are Okabe and Ito's, then Paul Tol's muted ones."""

    label: str
    colour: str
    marker: str  # so that methods differ in grey too
    predicted: bool = False
    baseline: bool = False  # listed first, so that the others are compared with it


@cache
def _facts() -> Any:
    return yaml.load(FACTS.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@cache
def metrics() -> dict[str, Metric]:
    """The built-in metrics by name, in the order of a table's columns. The first is the default."""
    return {entry["name"]: Metric(**entry) for entry in _facts()["metrics"]}


def default_metric() -> str:
    return next(iter(metrics()))


def rises(metric: str) -> bool | None:
    """Whether a metric improves upwards, or None if it isn't one of ours."""
    return metrics()[metric].rising if metric in metrics() else None


def options(group: str, folders: Sequence[Path] = ()) -> list[str]:
    """The names of a group's options: ours, and those in the user's folders."""
    return sorted(
        {
            path.relative_to(folder / group).with_suffix("").as_posix()
            for folder in (CONF, *folders)
            for path in (folder / group).rglob("*.yaml")
        }
    )


def look(trainer: str) -> Look | None:
    entry = _facts()["looks"].get(trainer)
    return Look(**entry) if entry else None


def omitted_keys(group: str, choice: str) -> dict[str, Any]:
    """The keys that cells of a built-in option may leave out, with the values that this means."""
    return dict(_facts()["omitted"].get(f"{group}={choice}", {}))
