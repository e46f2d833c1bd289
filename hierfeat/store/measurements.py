"""What `measure` chose, so that `fit` can read its cells as it did.

A note is JSON with StoredMeasurement's fields, `format`, and the `time` in seconds since the epoch.
There is one for each group, set of tuned keys, metric, threshold and success rate. Of several with
the same subject, `fit` follows that of the metric and first threshold that it fits, or else the
newest. An export follows the newest, and holds no direction.
"""

import hashlib
import json
import shlex
import time
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

from hierfeat.errors import InputError
from hierfeat.store.labels import as_label, as_text
from hierfeat.store.records import Store
from hierfeat.store.writing import write_atomically

FIRST_PILOT_SEED = 1_000_000  # `measure` tunes on seeds from here up, and never fits those runs
MOST_PILOTS = 6000
TUNED = "tuned"  # a tuned key's value, in the group of the runs that have the chosen values
FOLDER = "measurements"
FORMAT_VERSION = 1


def is_pilot(seed: int, marked: bool | None) -> bool:
    """A run says whether `measure` ran it as a pilot. In older ones, only the seed does."""
    return 0 <= seed - FIRST_PILOT_SEED < MOST_PILOTS if marked is None else marked


def was_split_as_pilot(seed: float) -> bool:
    """Whether revision 0 wrongly tested this seed on a pilot's rows of a data file."""
    return FIRST_PILOT_SEED + MOST_PILOTS <= seed < 2 * FIRST_PILOT_SEED


@dataclass(frozen=True)
class StoredMeasurement:
    settings: dict[str, Any]  # the group's `config_columns`, less d, n, seed, revision and `over`
    over: tuple[str, ...]  # the tuned keys, and then `trainer.length` if that is chosen too
    chosen: dict[float, list[float]]  # their values at each d, in the same order
    metric: str
    threshold: float | str
    rising: bool | None
    stated: bool = False  # whether the user gave that direction
    axis: str = "d"  # the key that stands for d here
    abandoned: tuple[tuple[float, ...], ...] = ()  # a d and then values that were given up there
    success_rate: float | None = None
    has_whole_goal: bool = True  # 0.1.0 did not note the success rate

    def following(self, earlier: Iterable["StoredMeasurement"]) -> "StoredMeasurement":
        """Keep what the note that it replaces had chosen at other d, and what it now gives up."""
        same = (x for x in earlier if x._name == self._name)
        if (old := next(same, None)) is None:
            return self
        chosen = old.chosen | self.chosen
        before = ((d, *values) for d, values in old.chosen.items())
        rows = dict.fromkeys([*old.abandoned, *before, *self.abandoned])
        abandoned = tuple(row for row in rows if list(row[1:]) != chosen.get(row[0]))
        return replace(self, chosen=chosen, abandoned=abandoned)

    def is_about(self, metric: str) -> bool:
        return self.metric.casefold() == metric.casefold()

    @property
    def goal(self) -> str:
        """As the options that ask `fit` for it."""
        words = ["--metric", self.metric, "--threshold", as_text(as_label(self.threshold))]
        words += ["--success-rate", str(self.success_rate)] if self.success_rate else []
        return shlex.join(words + (["--axis", self.axis] if self.axis != "d" else []))

    @property
    def subject(self) -> str:
        """The same for measurements of the same runs, whatever they ask of them."""
        return json.dumps([self.settings, sorted(self.over)], sort_keys=True)

    @property
    def _name(self) -> str:
        threshold = self.threshold if isinstance(self.threshold, str) else float(self.threshold)
        share = [self.success_rate] if self.success_rate else []
        return hashlib.sha256(
            json.dumps([self.subject, self.metric, threshold, *share]).encode()
        ).hexdigest()

    def save(self, store: Store) -> None:
        """Replace any note of the same subject and goal."""
        content = vars(self) | {
            "chosen": {f"{d:.17g}": list(map(float, x)) for d, x in self.chosen.items()},
            "threshold": self.threshold
            if isinstance(self.threshold, str)
            else float(self.threshold),
            "rising": None if self.rising is None else bool(self.rising),
            "time": time.time(),
            "format": FORMAT_VERSION,
        }
        del content["has_whole_goal"]
        store.check_anchor()
        write_atomically(store.path / FOLDER / f"{self._name[:16]}.json", json.dumps(content))


def stored_measurements(stores: Iterable[Store]) -> list[StoredMeasurement]:
    """Newest first."""
    keys = ["time", *(field.name for field in fields(StoredMeasurement))]
    dated = [
        _read(entry, store) for store in stores for entry in store.notes(FOLDER, {"format"}, keys)
    ]
    return [measurement for _, measurement in sorted(dated, key=lambda pair: -pair[0])]


def _read(entry: dict[str, Any], store: Store) -> tuple[float, StoredMeasurement]:
    where = f"a note in {store.path / FOLDER}"
    try:
        if entry["format"] <= FORMAT_VERSION:
            chosen = {json.loads(d): list(map(float, x)) for d, x in dict(entry["chosen"]).items()}
            question = str(entry["metric"]), entry["threshold"], entry["rising"]
            later = bool(entry.get("stated")), str(entry.get("axis", "d"))
            abandoned = tuple(map(tuple, entry.get("abandoned", ())))
            over, share = tuple(entry["over"]), entry.get("success_rate")
            columns = store.version_index.complete_columns(dict(entry["settings"]))
            settings = {x: value for x, value in columns.items() if x not in (*over, later[1])}
            goal = share and float(share), "success_rate" in entry
            return float(entry["time"]), StoredMeasurement(
                settings, over, chosen, *question, *later, abandoned, *goal
            )
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"{where} is damaged ({error!r}).\nDelete it, and run its measurement again."
        ) from None
    raise InputError(f"{where} is from a newer hierfeat.\nUpgrade to read it.")
