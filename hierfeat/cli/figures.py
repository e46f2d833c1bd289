"""`hierfeat figures`: run what the paper's figures lack, then draw them."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from hierfeat.analysis.output.labels import read_labels
from hierfeat.analysis.output.layout import (
    fit_text,
    save_figure,
)
from hierfeat.analysis.output.pages import (
    Page,
    print_style,
    read_page,
    without_matplotlibrc,
)
from hierfeat.analysis.paper import atlas, descent, drawings, separation
from hierfeat.analysis.paper import results as paper_results
from hierfeat.cells.config.overrides import parse_overrides
from hierfeat.cli.arguments import add_page_options
from hierfeat.cli.atlas import run_atlas
from hierfeat.errors import InputError
from hierfeat.messages import log
from hierfeat.store.writing import write_atomically
from hierfeat.sweeps.planning.definition import read_sweep
from hierfeat.sweeps.sweep import run_sweep

PAPER_SIZE = ["network.m1=10000", "seed=range(5)"]
DRAWINGS: dict[str, Callable[..., Figure]] = {
    "learning_curves": drawings.learning_curves,
    "transfer": drawings.transfer,
    "reconstruction": drawings.reconstruction,
    "exponents": drawings.exponents,
    "separation": separation.separation,
    "spikes": drawings.spikes,
}
# Those whose runs `measure` chooses: their drawings and their tables.
MEASURED = {
    "atlas": (atlas.atlas, atlas.atlas_table),
    "descent": (descent.descent, descent.descent_tables),
}
NAMES = [*DRAWINGS, *MEASURED]
DRAWN_BY_DEFAULT = ["learning_curves", "transfer", "reconstruction", "exponents"]
# The figures that are drawn at a threshold on the test MSE: its default, and their tables.
AT_A_THRESHOLD = {
    "exponents": (drawings.THRESHOLD, paper_results.exponent_table),
    "separation": (separation.THRESHOLD, separation.separation_tables),
}


def _requests(
    name: str, overrides: list[str], options: argparse.Namespace
) -> list[tuple[str, list[str]]]:
    """Return the sweeps that a figure needs, which differ at most in where they stop."""
    sweep = name
    if options.scale == "paper":
        sweep = "exponents_paper" if name == "exponents" else name
        sizes = {"exponents": [], "separation": ["seed=range(5)"], "spikes": []}
        given = {word.partition("=")[0] for word in overrides}
        defaults = [x for x in sizes.get(name, PAPER_SIZE) if x.partition("=")[0] not in given]
        overrides = defaults + overrides
    if name not in AT_A_THRESHOLD or (options.threshold or 1) >= AT_A_THRESHOLD[name][0]:
        return [(sweep, overrides)]
    stricter = sweep, ["stop.metric=test_mse", f"stop.threshold={options.threshold}", *overrides]
    # The table of exponents also has rows at other thresholds, which need the sweep's own stops.
    return [(sweep, overrides), stricter] if name == "exponents" else [stricter]


def _run(names: list[str], overrides: list[str], options: argparse.Namespace) -> pd.DataFrame | int:
    """Return the results, or else the exit status."""
    for key, values in parse_overrides([o for o in overrides if not o.startswith("n=")]).items():
        if key in ("trainer", "target") or (len(values) > 1 and key not in ("d", "seed")):
            raise InputError(
                f"a figure can't show {key}={','.join(map(str, values))}.\n"
                "Use `hierfeat sweep`, then `hierfeat fit --figures`."
            )
    requests = {name: _requests(name, overrides, options) for name in names}
    sweeps = {name: read_sweep(*requests[name][0], options.config_dir) for name in names}
    flags = {"dry_run": options.dry_run, "detach": options.detach}
    if not options.dry_run:
        _make_folder(options.output)
    status = 0
    for name in names:
        log.info(f"{name}:")
        for request in requests[name]:
            status = max(status, run_sweep(*request, config_dirs=options.config_dir, **flags))
    if status or any(flags.values()):
        if not options.dry_run:
            log.info("Nothing is drawn until every cell is done. Run this again.")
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
        help=f"any of {', '.join(NAMES)} (default: the first four), and keys such as store",
    )
    parser.add_argument("-o", "--output", type=Path, default="figures", metavar="DIR")
    parser.add_argument(
        "--threshold", type=float, metavar="T", help="the test MSE at which n* is measured"
    )
    parser.add_argument("--scale", choices=["laptop", "paper"], default="laptop")
    parser.add_argument("--from", dest="csv", type=Path, help="draw from this CSV file instead")
    parser.add_argument("--dry-run", action="store_true", help="show what would be run")
    parser.add_argument("--detach", action="store_true", help="start the jobs, and draw later")
    parser.add_argument("--config-dir", action="append", default=[], metavar="DIR")
    add_page_options(parser)
    options = parser.parse_intermixed_args(argv)
    overrides = [argument for argument in options.arguments if "=" in argument]
    names = [argument for argument in options.arguments if "=" not in argument]
    if unknown := set(names) - set(NAMES):
        raise InputError(f"there is no figure {min(unknown)!r}.\nUse {', '.join(NAMES)}.")
    if options.csv and (overrides or options.dry_run or options.detach):
        raise InputError("--from only draws.\nRemove the keys, --dry-run and --detach.")
    if options.csv and not names:
        names = _measured_in(options.csv)
    if options.threshold is not None and not 0 < options.threshold < math.inf:
        raise InputError(f"--threshold {options.threshold} is no test MSE.\nGive one above 0.")
    if options.threshold and names and not {*AT_A_THRESHOLD, *MEASURED} & set(names):
        raise InputError(f"--threshold has no effect on {names[0]}.\nRemove it.")
    with without_matplotlibrc():
        page = read_page(options.width, read_labels(options.label, _names(names)), options.style)

    for name in [name for name in MEASURED if name in names]:
        names = [other for other in names if other != name]
        status = _measured(name, overrides, options, page)
        if status or not names:
            return status
    if options.csv:
        table = paper_results.read_results(options.csv)
        if absent := set(names) - set(table["figure"]):
            raise InputError(
                f"{options.csv} has no rows for {min(absent)}.\nRun it without --from."
            )
    else:
        results = _run(names or DRAWN_BY_DEFAULT, overrides, options)
        if isinstance(results, int):
            return results
        table, path = results, options.output / "results.csv"
        if path.exists():  # it keeps the rows of the folder's other figures
            old = paper_results.read_results(path)
            results = pd.concat([table, old[~old["figure"].isin(table["figure"])]]).fillna("")
        paper_results.write_results(results, path)
    for name in names or [name for name in DRAWINGS if name in set(table["figure"])]:
        _draw(name, paper_results.figure_rows(table, name), options.threshold, options.output, page)
    return 0


def _measured_in(path: Path) -> list[str]:
    table = paper_results.read_csv(path, [], "Give a CSV file that `hierfeat figures` wrote.")
    return sorted(atlas.figures_in(table)) if "entry" in table else []


def _names(figures: list[str]) -> list[str]:
    """What --label can rename in these figures."""
    names = [x for entry in atlas.entries() for x in (entry.method, entry.target)]
    names *= bool(set(figures) & set(MEASURED))
    if not figures or set(figures) - set(MEASURED):
        steps = (f"{count} steps" for count in range(2, 10))
        names += [*drawings.METHODS, *separation.KERNELS, "test_mse", *steps]
    return list(dict.fromkeys(names))


def _save(draw: Callable[[], Figure], name: str, folder: Path, page: Page) -> None:
    with without_matplotlibrc(), print_style(page):
        print(*save_figure(fit_text(draw()), folder, name), sep="\n")


def _measured(name: str, overrides: list[str], options: argparse.Namespace, page: Page) -> int:
    """Its results are in a file of their own, as its entries have few settings in common."""
    folder = options.output
    if options.csv:
        table = atlas.read_atlas(options.csv, name)
    elif isinstance(results := run_atlas(name, overrides, options), int):
        if results:
            log.info("Nothing is drawn until every entry has ended. Run this again.")
        return results
    else:
        paper_results.write_results(table := results, folder / f"{name}.csv")
    draw, tabulate = MEASURED[name]
    _save(lambda: draw(table, options.threshold), name, folder, page)
    write_atomically(folder / f"{name}.md", tabulate(table, options.threshold))
    print(folder / f"{name}.md")
    return 0


def _draw(name: str, rows: pd.DataFrame, threshold: float | None, folder: Path, page: Page) -> None:
    arguments = [threshold or AT_A_THRESHOLD[name][0]] if name in AT_A_THRESHOLD else []
    _save(lambda: DRAWINGS[name](rows, *arguments), name, folder, page)
    if name in AT_A_THRESHOLD:
        write_atomically(folder / f"{name}.md", AT_A_THRESHOLD[name][1](rows, *arguments))
        print(folder / f"{name}.md")
