"""`hierfeat inspect`: does this target meet the paper's assumptions?"""

import argparse
from dataclasses import replace

import numpy as np

from hierfeat.cells.config.composer import Composer
from hierfeat.cells.config.overrides import parse_overrides
from hierfeat.cells.experiments.learning import build
from hierfeat.cells.host.machine import check_memory, process_memory
from hierfeat.cells.host.process import extend_import_path
from hierfeat.errors import InputError
from hierfeat.problems import Problem
from hierfeat.problems.assumptions import inspect
from hierfeat.targets import Staircase
from hierfeat.targets.expansion import link_exponents
from hierfeat.targets.features import LinearFeatures

INSPECTED = ("d", "seed", "target", "data", "activation")


def _show(value: float | np.ndarray) -> str:
    rows = np.atleast_2d(np.round(value, 3) + 0.0)
    return f"\n{'':<42}".join(" ".join(f"{x:7.3f}" for x in row) for row in rows)


def _exponents(problem: Problem) -> str:
    """What theory needs to know of a function of linear features."""
    features = problem.function.features
    if not isinstance(features, LinearFeatures):
        return ""
    binary = problem.data.binary and isinstance(problem.target, Staircase)
    if found := link_exponents(problem.function.link, features.r, binary=binary):
        return f"Information exponent {found.information}, leap {found.leap}"
    return "The information exponent and the leap can't be measured for this link"


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="hierfeat inspect", description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help=", ".join(INSPECTED))
    parser.add_argument("--config-dir", action="append", default=[], metavar="DIR")
    options = parser.parse_intermixed_args(argv)
    point = {}
    for key, values in parse_overrides(options.overrides).items():
        if len(values) != 1:
            raise InputError(f"{key} has {len(values)} values.\nInspect one setting at a time.")
        if key.partition(".")[0] not in INSPECTED:
            raise InputError(f"{key} has no bearing here.\nUse {', '.join(INSPECTED)}.")
        point[key] = values[0]
    if point.get("data") == "file" or point.get("target") == "labels":
        raise InputError("a file has too few samples to inspect.\nChoose another data.")
    (cell,) = Composer(options.config_dir).cells([point])
    # No network is built. The memory goes on a large sample.
    check_memory(replace(cell, memory=3e6 * cell.d + 4000 * cell.d**2), process_memory())

    extend_import_path(options.config_dir)
    problem, _ = build(cell)
    if exponents := _exponents(problem):
        print(exponents)
    for finding in inspect(problem):
        verdict = "FAILS: " + "; ".join(finding.faults) if finding.faults else "holds"
        print(f"Assumption {finding.assumption} {verdict}")
        for name, value in finding.measurements.items():
            print(f"  {name:<40}{_show(value)}")
    return 0
