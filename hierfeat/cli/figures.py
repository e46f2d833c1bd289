"""`hierfeat figures`: run what the paper's figures lack, then draw them."""

import argparse
import sys
from pathlib import Path

import pandas as pd

from hierfeat.analysis import paper_results
from hierfeat.analysis.paper import DRAWINGS
from hierfeat.analysis.style import print_style, save_figure
from hierfeat.errors import InputError
from hierfeat.overrides import parse_overrides
from hierfeat.store import write_atomically
from hierfeat.sweeps.plan import read_sweep
from hierfeat.sweeps.sweep import run_sweep

PAPER_SIZE = ["network.m1=10000", "seed=range(5)"]


def _sweep(name: str, scale: str, overrides: list[str]) -> tuple[str, list[str]]:
    """Each figure has a named sweep. The exponents' methods each need a paper size of their own."""
    if scale == "laptop":
        return name, overrides
    return ("exponents_paper", overrides) if name == "exponents" else (name, PAPER_SIZE + overrides)


def _run(names: list[str], overrides: list[str], options: argparse.Namespace) -> pd.DataFrame | int:
    """Return the results, or else the exit status."""
    for key, values in parse_overrides([o for o in overrides if not o.startswith("n=")]).items():
        if key in ("trainer", "target") or (len(values) > 1 and key not in ("d", "seed")):
            raise InputError(
                f"a figure can't show {key}={','.join(map(str, values))}.\n"
                "Use `hierfeat sweep`, then `hierfeat fit --figures`."
            )
    requests = {name: _sweep(name, options.scale, overrides) for name in names}
    sweeps = {name: read_sweep(*requests[name], options.config_dir) for name in names}
    flags = {"dry_run": options.dry_run, "detach": options.detach}
    if not options.dry_run:
        _make_folder(options.output)
    status = 0
    for name, request in requests.items():
        print(f"{name}:", file=sys.stderr)
        status = max(status, run_sweep(*request, config_dirs=options.config_dir, **flags))
    if status or any(flags.values()):
        if not options.dry_run:
            print("Nothing is drawn until every cell is done. Run this again.", file=sys.stderr)
        return status
    records = {
        name: [record for cell_id in sweep.cells if (record := sweep.store.record(cell_id))]
        for name, sweep in sweeps.items()
    }
    return paper_results.results_table(records)


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"-o {folder} can't be made: {error.strerror}.\nGive a folder.") from None


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="hierfeat figures", description=__doc__)
    parser.add_argument(
        "arguments",
        nargs="*",
        metavar="NAME|KEY=VALUE",
        help=f"any of {', '.join(DRAWINGS)} (all by default), and keys such as store and cluster",
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--scale", choices=["laptop", "paper"], default="laptop")
    parser.add_argument("--from", dest="csv", type=Path, help="draw from this results.csv instead")
    parser.add_argument("--dry-run", action="store_true", help="show what would be run")
    parser.add_argument("--detach", action="store_true", help="start the jobs, and draw later")
    parser.add_argument("--config-dir", action="append", default=[], metavar="DIR")
    options = parser.parse_intermixed_args(argv)
    overrides = [argument for argument in options.arguments if "=" in argument]
    names = [argument for argument in options.arguments if "=" not in argument]
    for name in set(names) - set(DRAWINGS):
        raise InputError(f"there is no figure {name!r}.\nUse {', '.join(DRAWINGS)}.")
    if options.csv and (overrides or options.dry_run or options.detach):
        raise InputError("--from only draws.\nRemove the keys, --dry-run and --detach.")

    if options.csv:
        table = paper_results.read_results(options.csv)
        for name in set(names) - set(table["figure"]):
            raise InputError(f"{options.csv} has no rows for {name}.\nRun it without --from.")
    else:
        results = _run(names or list(DRAWINGS), overrides, options)
        if isinstance(results, int):
            return results
        table, path = results, options.output / "results.csv"
        if path.exists():  # it keeps the rows of the folder's other figures
            old = paper_results.read_results(path)
            results = pd.concat([table, old[~old["figure"].isin(table["figure"])]]).fillna("")
        paper_results.write_results(results, path)
    for name in names or [name for name in DRAWINGS if name in set(table["figure"])]:
        rows = paper_results.figure_rows(table, name)
        with print_style():
            print(*save_figure(DRAWINGS[name](rows), options.output, name), sep="\n")
        if name == "exponents":
            write_atomically(options.output / "exponents.md", paper_results.exponent_table(rows))
            print(options.output / "exponents.md")
    return 0
