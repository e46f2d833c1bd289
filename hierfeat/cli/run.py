"""`hierfeat run`: one cell, as a Hydra app."""

import argparse
import contextlib
import itertools
import json
import math
import os
import re
import sys
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from hierfeat.cells import experiments
from hierfeat.cells.code.importing import keeping_modules
from hierfeat.cells.code.modules import save_modules, use_saved_modules
from hierfeat.cells.config.builder import CellBuilder
from hierfeat.cells.config.compatibility import unchecked_help
from hierfeat.cells.config.composer import CONFIG_ERRORS, Composer, config_error, implied_trainer
from hierfeat.cells.config.keys import RunKeys
from hierfeat.cells.config.overrides import (
    SWEEP_FUNCTION,
    argument_table,
    parse_overrides,
    quote_arithmetic,
    spell,
)
from hierfeat.cells.host.gpus import VISIBLE
from hierfeat.cells.host.machine import (
    available_cores,
    check_device,
    check_memory,
    process_memory,
    threads_within,
)
from hierfeat.cells.host.process import extend_import_path
from hierfeat.cells.options.catalogue import GROUPS
from hierfeat.environment import secret_variable
from hierfeat.errors import InputError, StoreError, TrainingError
from hierfeat.messages import log, note
from hierfeat.store.commands import save_command
from hierfeat.store.origins import save_origins
from hierfeat.store.records import Failure, Store
from hierfeat.store.versions import Versions
from hierfeat.sweeps.execution.again import run_alone
from hierfeat.sweeps.execution.runner import run_curve

MAX_MULTIRUN = 10_000


def run_cell(config: DictConfig) -> dict[str, Any]:
    """Run a cell unless the store has it, print its result as a line of JSON, and return it."""
    runtime = HydraConfig.get().runtime
    folders = [source.path for source in runtime.config_sources if source.schema == "file"]
    extend_import_path(folders)
    # Hydra says which cell this is. It is composed as in a sweep, so that it has the same ID.
    composer = Composer(folders)
    overrides = parse_overrides(HydraConfig.get().overrides.task, composer.options)
    with keeping_modules():  # the cell must import afresh whatever planning does
        cell = composer.cell({key: value for key, (value,) in overrides.items()}, CellBuilder())
    check_device(config.device)
    check_memory(cell, process_memory())
    store = Store(os.path.join(runtime.cwd, os.path.expanduser(str(config.store))))
    store.create()
    save_command(store)
    versions = Versions(store)
    cell = versions.apply(cell)
    record = store.result(cell, log.warning)
    versions.save()
    if record is None:
        threads = threads_within(available_cores())
        save_modules(store, [cell])
        save_origins(store, [cell], folders)
        if cell.modules and HydraConfig.get().mode == RunMode.MULTIRUN:
            # Planning has run the code of all the cells here, so not even a fork would be clean.
            outcome = run_alone(cell, store, folders, config.device, threads)
        else:
            experiments.runner(cell.config).start_worker(threads)
            use_saved_modules(store, cell)
            sys.dont_write_bytecode = True  # leave no __pycache__ beside a user's files
            with contextlib.redirect_stdout(sys.stderr):  # standard output is for the result
                outcome = next(run_curve([cell], store, config.device))
        if isinstance(outcome, Failure):
            raise TrainingError(
                f"{cell} failed with {outcome.cause}\n`hierfeat logs {config.store}` says more."
            )
        record = outcome
    if record.diverged:
        log.warning(record.provenance.get("divergence", "the run diverged: a metric isn't finite."))
    result = {"d": cell.d, "n": cell.n, "seed": cell.seed, cell.method_key: cell.trainer}
    result |= {"predicted": record.predicted} | record.outcomes()
    print(json.dumps(result), flush=True)
    return result


def _read_flags(arguments: list[str]) -> argparse.Namespace:
    """Read those of Hydra's flags that matter here or take a value. Hydra checks the rest."""
    parser = argparse.ArgumentParser(prog="hierfeat run", add_help=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--help", "-h", "--hydra-help", action="store_true")
    parser.add_argument("--shell-completion", "-sc", dest="help", action="store_true")
    parser.add_argument("--config-name", "-cn", "--config-path", "-cp", dest="other_config")
    parser.add_argument("--config-dir", "-cd")
    parser.add_argument("--cfg", "-c")
    parser.add_argument("--package", "-p")
    parser.add_argument("--info", "-i", nargs="?", default=False)
    return parser.parse_known_intermixed_args(arguments)[0]


def _is_hydra_key(word: str) -> bool:
    return word.lstrip("+~").startswith(("hydra.", "hydra/"))


def _for_hydra(word: str, options: argparse.Namespace, composer: Composer) -> str:
    """Rewrite an override so that Hydra gives it the meaning that it has in a sweep."""
    ((key, values),) = parse_overrides([word], composer.options).items()
    name, _, text = word.partition("=")
    if (options.cfg or options.info is not False) and len(values) > 1:
        note(f"this is the config of the first cell, with {key}={values[0]}.")
        text = spell(values[0])
    elif SWEEP_FUNCTION.match(text):
        text = ",".join(map(spell, values))
    # A key need apply to only some of a multirun's cells.
    is_multirun = options.multirun or "hydra.mode=MULTIRUN" in options.overrides
    if (
        (is_multirun or argument_table(key) != key)
        and "." in key
        and key.partition(".")[0] in GROUPS
    ):
        name = f"++{key}"
    return f"{key if key in GROUPS else name}={text}"


def _check_arguments(options: argparse.Namespace, arguments: list[str], composer: Composer) -> None:
    """Check every cell first. Hydra would run a multirun's good cells before it met a bad one."""
    ours = [word for word in options.overrides if not _is_hydra_key(word)]
    overrides = parse_overrides(ours, composer.options)
    count = math.prod(map(len, overrides.values()))
    if count > (MAX_MULTIRUN if options.multirun or "hydra.mode=MULTIRUN" in arguments else 1):
        raise InputError(f"these values make {count:,} cells.\nUse `hierfeat sweep`.")
    if any(key.partition(".")[0] == "cluster" for key in overrides):
        raise InputError("cluster has no effect on `hierfeat run`.\nUse `hierfeat sweep`.")
    is_multirun = options.multirun or "hydra.mode=MULTIRUN" in arguments
    if is_multirun and (name := secret_variable(os.fsencode(" ".join(arguments)))):
        raise InputError(
            f"Hydra would write the secret in {name} to a file.\nGive it as '${{oc.env:{name}}}'."
        )
    for store in overrides.pop("store", []):
        RunKeys(store=store)
    devices = overrides.pop("device", [])
    if devices == ["cpu"]:
        os.environ[VISIBLE] = ""
    points = itertools.product(*overrides.values())
    cells = composer.cells(dict(zip(overrides, point, strict=True)) for point in points)
    if not options.cfg and not any("hydra/launcher" in argument for argument in arguments):
        for device in devices:
            check_device(device)
        check_memory(max(cells, key=lambda cell: cell.memory), process_memory())


def main(argv: list[str]) -> int:
    # A function's arguments are in no config file, so Hydra wants a + before them.
    arguments = [re.sub(r"^\+*args\.", "++args.", quote_arithmetic(word)) for word in argv]
    options = _read_flags(arguments)
    overrides = options.overrides
    flags = [word for word in arguments if word not in overrides]
    if options.cfg or options.info is not False:  # Hydra does one thing at a time
        flags = [word for word in flags if word not in ("-m", "--multirun")]
    if options.other_config:
        raise InputError(
            "--config-name and --config-path can't be used.\n"
            "Give your own options with --config-dir, or a file of settings to `hierfeat sweep`."
        )
    if not options.help:
        composer = Composer([options.config_dir] if options.config_dir else [])
        with keeping_modules():
            _check_arguments(options, arguments, composer)
        overrides = [w if _is_hydra_key(w) else _for_hydra(w, options, composer) for w in overrides]
        ours = [w for w in options.overrides if not _is_hydra_key(w)]
        point = {key: x[0] for key, x in parse_overrides(ours, composer.options).items()}
        implied = implied_trainer(point)
        if options.cfg or options.info is not False:  # Hydra doesn't know what a data file brings
            implied = composer.implied(point, CellBuilder())
        overrides += [f"{key}={value}" for key, value in implied.items()]
    # Hydra reads sys.argv, where it wants the overrides together. It lets errors through only with
    # HYDRA_FULL_ERROR set.
    sys.argv = ["hierfeat run", *overrides, *flags]
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        with unchecked_help():
            hydra.main("pkg://hierfeat.conf", "config", version_base="1.3")(run_cell)()
    except CONFIG_ERRORS as error:
        raise config_error(error) from None
    except TrainingError as error:
        log.error(error)
        return 1
    except (StoreError, InputError):
        raise
    except ValueError as error:  # flags that Hydra can't combine
        raise config_error(error) from None
    except OSError as error:  # Hydra makes a multirun's folder itself
        raise InputError(f"{error.filename}: {error.strerror}.\nCheck store.") from None
    return 0
