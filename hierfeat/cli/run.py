"""`hierfeat run`: one cell, as a Hydra app."""

import itertools
import json
import math
import os
import sys
from typing import Any
from unittest import mock

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from hierfeat.cell import GROUPS
from hierfeat.cli.main import print_error
from hierfeat.config import CONFIG_ERRORS, Composer, config_error, extend_import_path
from hierfeat.errors import InputError, StoreError, TrainingError
from hierfeat.machine import available_memory, check_device, check_memory
from hierfeat.overrides import parse_overrides, quote_arithmetic
from hierfeat.store import Failure, Store
from hierfeat.validation import CellBuilder

MAX_MULTIRUN = 10_000


def run_cell(config: DictConfig) -> dict[str, Any]:
    """Run a cell unless the store has it, print its result as a line of JSON, and return it."""
    runtime = HydraConfig.get().runtime
    folders = [source.path for source in runtime.config_sources if source.schema == "file"]
    extend_import_path(folders)
    values: Any = OmegaConf.to_container(config, resolve=True)
    choices = {group: runtime.choices[group] for group in GROUPS}
    cell = CellBuilder().build(values | {"choices": choices})
    check_device(values["device"])
    check_memory(cell, available_memory())
    store = Store(os.path.join(runtime.cwd, os.path.expanduser(str(values["store"]))))
    store.create()
    record = store.record(cell.id, print_error)
    if record is None:
        from hierfeat.runner import run_curve

        outcome = next(run_curve([cell], store, values["device"]))
        if isinstance(outcome, Failure):
            raise TrainingError(
                f"{cell} failed with {outcome.cause}\n`hierfeat logs {values['store']}` says more."
            )
        record = outcome
    result = {"d": cell.d, "n": cell.n, "seed": cell.seed, "trainer": cell.trainer}
    result |= {"predicted": record.predicted} | record.outcomes()
    print(json.dumps(result), flush=True)
    return result


def _check_arguments(arguments: list[str]) -> None:
    """Find mistakes before Hydra does: its messages are long, and it runs a multirun's start."""
    options = get_args_parser().parse_args(arguments)
    if options.help or options.hydra_help or options.config_name or options.config_path:
        return
    ours = [a for a in options.overrides if not a.lstrip("+~").startswith(("hydra.", "hydra/"))]
    overrides = parse_overrides(ours)
    count = math.prod(map(len, overrides.values()))
    if count > (MAX_MULTIRUN if options.multirun or "hydra.mode=MULTIRUN" in arguments else 1):
        raise InputError(f"these values make {count:,} cells.\nUse `hierfeat sweep`.")
    if any(key.partition(".")[0] == "cluster" for key in overrides):
        raise InputError("cluster has no effect on `hierfeat run`.\nUse `hierfeat sweep`.")
    if not all(store and isinstance(store, str) for store in overrides.pop("store", [])):
        raise InputError("store must be a path, as text.\nGive a folder, as in store=results.")
    devices = overrides.pop("device", [])
    points = itertools.product(*overrides.values())
    composer = Composer([options.config_dir] if options.config_dir else [])
    cells = composer.cells(dict(zip(overrides, point, strict=True)) for point in points)
    if not options.cfg and not any("hydra/launcher" in argument for argument in arguments):
        for device in devices:
            check_device(device)
        check_memory(max(cells, key=lambda cell: cell.memory), available_memory())


def main(argv: list[str]) -> int:
    arguments = [quote_arithmetic(argument) for argument in argv]
    app = hydra.main("pkg://hierfeat.conf", "config", version_base="1.3")(run_cell)
    # Hydra reads sys.argv, and lets errors through only with HYDRA_FULL_ERROR set.
    with (
        mock.patch.object(sys, "argv", ["hierfeat run", *arguments]),
        mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
    ):
        _check_arguments(arguments)
        try:
            app()
        except CONFIG_ERRORS as error:
            raise config_error(error) from None
        except TrainingError as error:
            print_error(error)
            return 1
        except StoreError:
            raise
        except OSError as error:  # Hydra makes a multirun's folder itself
            raise InputError(f"{error.filename}: {error.strerror}.\nCheck store.") from None
    return 0
