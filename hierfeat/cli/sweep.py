"""`hierfeat sweep`: run a grid of cells, here or on SLURM."""

import argparse

from hierfeat.cells.host.process import collect_garbage_rarely
from hierfeat.errors import InputError
from hierfeat.sweeps.planning.request import named_sweeps
from hierfeat.sweeps.sweep import run_sweep

EXAMPLES = """examples:
  hierfeat sweep trainer=layerwise,random_features d=8,12,16 'n=ladder(d**2,d**4,9)' 'seed=range(3)'
  hierfeat sweep function=my_module.run d=16,32 'n=ladder(d,d**3,8)' args.lr=0.1,0.3
  hierfeat sweep my_sweep.yaml stop.metric=test_mse stop.threshold=0.3
  hierfeat sweep my_sweep.yaml cluster=slurm cluster.partition=gpu cluster.gpus=1 --detach
"""


def _keys(argv: list[str]) -> str:
    if not {"-h", "--help"} & set(argv):
        return ""
    from hierfeat.cli.keys import describe_keys  # it imports every option

    return "\n" + describe_keys(argv).replace("%", "%%")


def add_sweep_options(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that choose the experiment."""
    parser.add_argument("arguments", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument(
        "--same-code",
        action="store_true",
        help="the edits to your code since it was last swept change nothing: reuse them",
    )
    parser.add_argument(
        "--config-dir",
        action="append",
        default=[],
        metavar="DIR",
        help="a folder with your own cluster/, trainer/ or target/ files",
    )


def source_and_overrides(arguments: list[str]) -> tuple[str | None, list[str]]:
    named = "=" not in arguments[0] or arguments[0].endswith((".yaml", ".yml"))
    return (arguments[0], arguments[1:]) if named else (None, arguments)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="hierfeat sweep",
        usage="%(prog)s [NAME|FILE] [KEY=V1,V2...] [options]",
        description="Run every combination of the values that the store doesn't have yet.",
        epilog=EXAMPLES + _keys(argv),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add_sweep_options(parser)
    parser.add_argument("--dry-run", action="store_true", help="check the cells, and show the plan")
    parser.add_argument("--detach", action="store_true", help="start the jobs, and return at once")
    parser.add_argument("--list", action="store_true", help="list the named sweeps")
    options = parser.parse_intermixed_args(argv)
    if options.list:
        sweeps = named_sweeps()
        for name, description in sweeps.items():
            print(f"{name:<{max(map(len, sweeps))}}  {description}")
        return 0
    arguments = options.arguments
    if not arguments:
        raise InputError("there is nothing to sweep.\nGive a name from --list, a file, or d=8,12.")
    collect_garbage_rarely()
    return run_sweep(
        *source_and_overrides(arguments),
        config_dirs=options.config_dir,
        dry_run=options.dry_run,
        detach=options.detach,
        same_code=options.same_code,
    )
