"""A sweep as the user defined it: its checked curves, and where they are to run."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from hierfeat.cells.cell import Cell
from hierfeat.cells.code.modules import save_modules
from hierfeat.cells.config.composer import Composer
from hierfeat.cells.config.keys import LAUNCH_KEYS, NAME
from hierfeat.cells.host import gpus, machine
from hierfeat.store.commands import save_command
from hierfeat.store.origins import save_origins
from hierfeat.store.records import Store
from hierfeat.store.versions import Versions
from hierfeat.sweeps.planning.cluster import Cluster, LocalCluster, read_cluster
from hierfeat.sweeps.planning.grid import expand
from hierfeat.sweeps.planning.ladder import Curve
from hierfeat.sweeps.planning.request import Request, read_request
from hierfeat.sweeps.planning.tuning import Tuning


@dataclass(frozen=True)
class Sweep:
    curves: list[Curve]
    store: Store
    device: str
    cluster: Cluster
    config_dirs: list[str]
    versions: Versions
    tunings: list[tuple[Tuning, list[Cell]]]

    @cached_property
    def cells(self) -> dict[str, Cell]:
        return {cell.id: cell for curve in self.curves for cell in curve.cells}

    def prepare_store(self) -> None:
        """Make the store, and save in it what the jobs and later commands will need."""
        self.store.create()
        save_modules(self.store, self.cells.values())
        save_origins(self.store, self.cells.values(), self.config_dirs)
        self.versions.save()
        for tuning, cells in self.tunings:
            tuning.stored(cells).save(self.store)
        save_command(self.store)


def read_sweep(
    source: str | Mapping[str, Any] | None,
    overrides: Sequence[str],
    config_dirs: Sequence[str],
    same_code: bool = False,
) -> Sweep:
    """Read a named sweep or a file, apply the overrides, and check every cell."""
    composer = Composer(config_dirs)
    request = read_request(source, overrides, composer)
    empty = empty_sweep(request, config_dirs, composer, same_code)
    curves, tunings = expand(request.blocks, composer, empty.versions)
    return replace(empty, curves=curves, tunings=tunings)


def empty_sweep(
    request: Request, config_dirs: Sequence[str], composer: Composer, same_code: bool
) -> Sweep:
    """Check where the request's cells are to run and be stored."""
    given = request.file_launch | request.typed_launch
    for key in given.keys() & LAUNCH_KEYS:
        NAME.check(key, given[key])
    defaults = composer.launch_settings(given.get("cluster", "local"))
    cluster = read_cluster(defaults["cluster"], request.file_launch, request.typed_launch)
    store, device = ((defaults | given)[key] for key in ("store", "device"))
    if isinstance(cluster, LocalCluster) or device != "cuda":
        machine.check_device(device)
    if device == "cuda":  # for a module that needs the GPU as it is imported
        gpus.only_plans.set(False)
    folders = [os.path.abspath(os.path.expanduser(folder)) for folder in config_dirs]
    versions = Versions(Store(store), same_code, composer.defaults)
    return Sweep([], versions.store, device, cluster, folders, versions, [])
