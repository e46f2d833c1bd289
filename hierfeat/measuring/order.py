"""All that a measurement's jobs are told, in order.json in their launch's folder."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from hierfeat.cells.cell import Cell
from hierfeat.cells.code.modules import use_saved_modules
from hierfeat.cells.config.composer import Composer
from hierfeat.environment import hide, reveal
from hierfeat.measuring.definition import Measurement
from hierfeat.measuring.groups import Group, Planner
from hierfeat.measuring.ledger import Ledger
from hierfeat.measuring.terms import Interval, Place, Question, Run
from hierfeat.store.versions import Versions
from hierfeat.sweeps.planning.cluster import KINDS
from hierfeat.sweeps.planning.definition import Sweep
from hierfeat.sweeps.tracking.launch import ORDER, Launch


def subject_of(groups: Sequence[Group]) -> str:
    """The same for commands that ask the same of the same cells, whatever their budgets."""
    asked = [(x.settings, asdict(replace(x.question, stack=1))) for x in groups]
    return hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Order:
    measurement: Measurement
    runs: list[list[Run]]  # each group's, from before the launch
    retries: list[list[list[Place]]] = field(default_factory=list)  # as `Chooser` takes them
    as_json: bool = False  # how the answer is to be written
    after: str = ""  # a launch on the same machine, which must end first

    @classmethod
    def of(cls, measurement: Measurement, ledgers: Sequence[Ledger], **options: Any) -> "Order":
        runs = [list(ledger.runs.values()) for ledger in ledgers]
        return cls(measurement, runs, [list(x.earlier.values()) for x in ledgers], **options)

    def text(self) -> str:
        """With the configs as they were composed, so that a later edit doesn't reach the jobs."""
        groups, sweep = self.measurement.groups, self.measurement.sweep
        composed = {k: x for group in groups for k, x in group.planner.composer.composed.items()}
        content = {
            "groups": [[asdict(x.question), x.point, asdict(x.sample), x.labels] for x in groups],
            "composed": [[choices, config] for choices, config in composed.items()],
            "cluster": asdict(sweep.cluster),
            "budget": self.measurement.budget,
        }
        others = {name: value for name, value in vars(self).items() if name != "measurement"}
        return json.dumps(hide(content) | others)

    @classmethod
    def read(cls, launch: Launch) -> "Order":
        """For a job. From here on, this process imports the user's code as it was at the launch."""
        content, settings = json.loads((launch.path / ORDER).read_bytes()), launch.settings
        composer = Composer.of_composed(
            settings.config_dirs,
            {tuple(map(tuple, key)): config for key, config in reveal(content["composed"])},
        )
        planner = Planner(composer, Versions(launch.store, False, composer.defaults))
        groups = [
            Group(_question(question), reveal(point), Cell(**sample), planner, labels)
            for question, point, sample, labels in content["groups"]
        ]
        for group in groups:
            use_saved_modules(launch.store, group.sample)
        cluster = KINDS[settings.kind](**reveal(content["cluster"]))
        where = launch.store, settings.device, cluster, settings.config_dirs
        measurement = Measurement(
            groups, Sweep([], *where, planner.versions, []), content["budget"]
        )
        retries = [
            [[(d, n, seed, tuple(values), x) for d, n, seed, values, x in kind] for kind in kinds]
            for kinds in content["retries"]
        ]
        return cls(
            measurement, earlier_runs(content), retries, content["as_json"], content["after"]
        )


def earlier_runs(content: dict[str, Any]) -> list[list[Run]]:
    return [list(map(Run.from_json, runs)) for runs in content["runs"]]


def _question(content: dict[str, Any]) -> Question:
    d = Interval(**content["d"]) if isinstance(content["d"], dict) else tuple(content["d"])
    tuned = {key: Interval(**interval) for key, interval in content["tuned"].items()}
    return replace(Question(**content), d=d, tuned=tuned)
