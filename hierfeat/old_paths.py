"""Module paths of earlier releases, which users' programs and YAML files may still name."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each old module, and the modules that now hold its names.
MODULES = {
    "analysis.tables.delimited": "reading.delimited",
    "analysis.tables.files": "reading.files",
    "analysis.tables.json_tables": "reading.json_tables",
    "analysis.tables.names": "reading.names",
    "analysis.tables.values": "reading.values",
    "cell": "records.cell options.catalogue",
    "config.components": "config.builder experiments.components",
    "config.functions": "experiments.function_cells experiments.calling experiments.checks",
    "harmonics": "numerics.harmonics",
    "network": "models.three_layer",
    "problem": "problems.problem",
    "runner": "sweeps.execution.runner experiments.learning",
    "settings": "",
    "settings.data": "data",
    "settings.fields": "options.rules options.keys",
    "settings.frozen_trainers": "trainers trainers.stages.frozen trainers.stages.split",
    "settings.kernel_trainers": "trainers trainers.stages.kernel_ridge kernels.functions",
    "settings.networks": "networks activations",
    "settings.setup": "problems.setup numerics.streams",
    "settings.spectral_trainers": "trainers",
    "settings.targets": "targets targets.radial targets.quadratic",
    "settings.trainers": "trainers",
    "store": "records.store",
    "sweeps.stopping": "sweeps.planning.stopping",
    "trainers.stages.mean_field": "models.mean_field",
    "trainers.stages.single_neuron": "models.single_neuron",
}
# An option's settings were once a class of their own. Any other NameSettings is now Name.
RENAMED = {
    "CellSettings": "CellKeys",
    "IndexSettings": "MultiIndex",
    "KernelSettings": "KernelKeys",
    "KernelSolverSettings": "KernelTrainer",
    "PolynomialSettings": "PolynomialLink",
    "QuadraticSettings": "QuadraticTarget",
    "RadialSettings": "RadialTarget",
    "ReadoutSettings": "ReadoutTrainer",
    "Settings": "Option",
    "SplitSettings": "TwoStageTrainer",
}


class _Importer:
    """Python asks it only for modules that it has found nowhere else."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        package, _dot, rest = name.partition(".")
        if package != "hierfeat" or rest not in MODULES:
            return None
        return ModuleSpec(name, self, is_package=not MODULES[rest])  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for path in reversed(MODULES[module.__name__.removeprefix("hierfeat.")].split()):
            names = vars(importlib.import_module(f"hierfeat.{path}"))
            public = {name: value for name, value in names.items() if not name.startswith("_")}
            vars(module).update({f"{name}Settings": value for name, value in public.items()})
            vars(module).update({old: names[new] for old, new in RENAMED.items() if new in names})
            vars(module).update(public, __all__=names.get("__all__", list(public)))


def install() -> None:
    sys.meta_path.append(_Importer())
