"""hierfeat fit: the k in n ~ d^k, or the β in error ~ n^(-β), from a store or a table."""

import argparse
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hierfeat.analysis.estimation.decays import Decay, fit_beta
from hierfeat.analysis.estimation.exponents import choose_baseline
from hierfeat.analysis.estimation.families import Family, fit_laws
from hierfeat.analysis.output import decay_tables
from hierfeat.analysis.output.labels import Labels, names_of, read_labels
from hierfeat.analysis.output.summary import TABLES, Summary, to_csv, to_json
from hierfeat.analysis.output.typeset import ALL, to_latex, to_text
from hierfeat.analysis.reading import stores_of
from hierfeat.analysis.tables.columns import Layout
from hierfeat.analysis.tables.curves import Curves
from hierfeat.cells.options.arithmetic import split_arguments
from hierfeat.cli.arguments import Parser, add_page_options, pairs, wanted_values, write_utf8
from hierfeat.errors import InputError
from hierfeat.messages import OnNote, log, note


def add_fit_options(parser: Parser) -> None:
    add = parser.add_argument
    add("source", nargs="+", metavar="STORE|TABLE", help="stores, or tables: files, a folder, or -")
    add("--metric", metavar="M", help="a column, or arithmetic in them (default: as measured)")
    add(
        "--threshold",
        metavar="T[,T...]",
        help="n* is where M reaches T: a number, or arithmetic in d. If M is only ever 0 or 1, "
        "T is the chance of a 1 (default: as measured)",
    )
    add("--success-rate", type=float, metavar="P", help="in this share of the runs (default: 0.5)")
    add("--law", action="append", default=[], metavar="FORMULA", help="such as 'a*d*log(d)+b*d'")
    add("--beta", action="store_true", help="fit M ~ n^(-beta) at each d. It needs no threshold.")
    add("--n-range", metavar="LO,HI", help="the n that --beta fits, such as 100,1e4 or '8*d,'")
    add("--direction", choices=("falling", "rising"), help="default: from M's name or the data")
    for option, metavar, summary in (
        ("--by", "COLUMN", "label the groups by these; other settings that differ still split"),
        ("--ignore", "COLUMN", "let these differ within a group"),
        ("--where", "COLUMN=V1,V2", "keep only these rows"),
        ("--tune-over", "COLUMN", "at each d, n and seed, choose among the values of these"),
        ("--baseline", "COLUMN=VALUE", "the group to compare with (default: the first with a k)"),
    ):
        add(option, nargs="+", action="extend", default=[], metavar=metavar, help=summary)
    add("--tune-by", metavar="METRIC", help="the validation metric that chooses")
    add("--tune-direction", choices=("falling", "rising"), help="default: from its name")
    add("--axis", metavar="COLUMN", help="fit n* against this column, at fixed d")
    add("--predict", nargs="+", type=float, default=[], metavar="D", help="extrapolate n* to D")
    for axis in ("d", "n", "seed"):
        more = ", or arithmetic such as 'alpha*d'" if axis == "n" else ""
        add(f"--{axis}-column", metavar="COLUMN", help=f"the column that holds {axis}{more}")
    add("--last", metavar="COLUMN", help="take each run's row with the largest value of this")
    add("--name-pattern", metavar="PATTERN", help="settings in file names, as in 'run_d{d}.csv'")
    add("--repeats", action="store_true", help="rows that agree in d and n are independent runs")
    add("--decimal", metavar="MARK", help="the decimal mark, . or , (default: from the table)")
    add_page_options(parser)
    add("--colour-by", "--color-by", metavar="KEY", help="of histories (default: the swept key)")


def _thresholds(text: str) -> list[str]:
    if re.fullmatch(r"-?0,\d+", text.strip()):
        raise InputError(
            f"--threshold {text} is a list of two.\nWrite {text.replace(',', '.')} for one number."
        )
    return [part for part in split_arguments(text) if part]


def _reading(options: argparse.Namespace, on_note: OnNote) -> dict[str, Any]:
    """The options that say how to read the source into curves."""
    return {
        "by": options.by,
        "ignore": options.ignore,
        "where": wanted_values("--where", options.where),
        "rising": options.direction and options.direction == "rising",
        "layout": Layout(
            options.d_column,
            options.n_column,
            options.seed_column,
            options.decimal,
            options.last,
            options.name_pattern,
            options.repeats,
        ),
        "on_note": on_note,
        "axis": options.axis,
        "tune_over": options.tune_over,
        "tune_by": options.tune_by,
        "tune_rising": options.tune_direction and options.tune_direction == "rising",
    }


def summarise(options: argparse.Namespace, on_note: OnNote) -> Summary:
    if options.n_range is not None:
        raise InputError("--n-range is for --beta.\nRemove it, or choose rows with --where.")
    families = fit_laws(
        options.source,
        options.metric,
        None if options.threshold is None else _thresholds(str(options.threshold)),
        options.law,
        success_rate=options.success_rate,
        **_reading(options, on_note),
    )
    fits = [fit for family in families for fit in family.fits]
    labels = pairs("--baseline", options.baseline)
    baseline = choose_baseline(fits, labels) if labels or len(fits) == len(families) else None
    return Summary(fits, baseline, options.predict, families)


def fit_decays(options: argparse.Namespace, on_note: OnNote) -> list[Decay]:
    for name in ("success_rate", "law", "baseline", "predict"):
        if getattr(options, name) not in (None, []):
            raise InputError(f"--{name.replace('_', '-')} is for k, and not --beta.\nRemove one.")
    if options.threshold is not None:
        on_note("--beta fits the whole curve, so --threshold has no effect.")
    n_range: Any = split_arguments(options.n_range or ",")
    return fit_beta(options.source, options.metric, n_range=n_range, **_reading(options, on_note))


# What to print, the warnings, the fits to draw, and their labels.
Answer = tuple[str, list[str], Sequence[Family | Decay], Labels]


def _labels(options: argparse.Namespace, groups: Iterable[Curves]) -> Labels:
    names = names_of(groups)
    if options.label and options.figures:
        from hierfeat.analysis.output.histories import history_names, read_histories

        names += history_names(read_histories(stores_of(options.source)))
    return read_labels(options.label, names)


def _draw(
    options: argparse.Namespace, fits: Sequence[Family | Decay], labels: Labels
) -> list[Path]:
    from hierfeat.analysis.output.figures import make_figures
    from hierfeat.analysis.output.histories import history_figure, read_histories
    from hierfeat.analysis.output.layout import FORMATS, save_figure
    from hierfeat.analysis.output.pages import print_style, read_page, without_matplotlibrc

    folder, formats = Path(options.figures), FORMATS if options.svg else FORMATS[:2]
    runs = read_histories(stores_of(options.source), wanted_values("--where", options.where))
    with without_matplotlibrc(), print_style(read_page(options.width, labels, options.style)):
        histories = history_figure(runs, options.colour_by)
        figures = [*make_figures(fits), *([("histories", histories)] if histories else [])]
        return [path for name, f in figures for path in save_figure(f, folder, name, formats)]


def _fit_k(options: argparse.Namespace) -> Answer:
    if options.table == "predictions" and not options.predict:
        raise InputError("--table predictions needs a d.\nGive --predict D.")
    if options.table == "laws" and not options.law:
        raise InputError("--table laws needs a law.\nGive --law FORMULA.")
    summary = summarise(options, note)
    summary = replace(summary, labels=_labels(options, (fit.curves for fit in summary.fits)))
    if options.format == "json":
        result = to_json(summary)
    elif options.format == "text":
        result = to_text(summary, options.table)
    else:
        write = to_csv if options.format == "csv" else to_latex
        result = write(summary, options.table or "exponents")
    is_brief = options.format == "text" and not options.table
    return (
        result,
        summary.cautions if is_brief else summary.warnings,
        summary.families,
        summary.labels,
    )


def _fit_beta(options: argparse.Namespace) -> Answer:
    if (table := options.table or "exponents") not in (*decay_tables.TABLES, ALL):
        raise InputError(f"--beta has no table {table}.\nUse {' or '.join(decay_tables.TABLES)}.")
    decays = fit_decays(options, note)
    labels = _labels(options, (decay.curves for decay in decays))
    if options.format == "json":
        result = decay_tables.to_json(decays)
    elif options.format == "csv":
        result = decay_tables.to_csv(decays, table)
    else:
        write = decay_tables.to_text if options.format == "text" else decay_tables.to_latex
        result = write(decays, table, labels)
    return result, decay_tables.list_warnings(decays), decays, labels


def main(argv: list[str]) -> int:
    parser = Parser(
        prog="hierfeat fit",
        description="Fit the k in n* ~ d^k, or with --beta the exponent in n, with its interval.",
    )
    add_fit_options(parser)
    add = parser.add_argument
    add("--format", choices=("text", "json", "csv", "latex"), default="text")
    add("--json", dest="format", action="store_const", const="json", help="--format json")
    add(
        "--table",
        choices=(*TABLES, ALL),
        help="print this, and every warning (default: the answer; for csv and latex, exponents)",
    )
    add("--figures", metavar="DIR", help="write the figures here, as PDF and PNG")
    add("--svg", action="store_true", help="and as SVG")
    options = parser.parse_args(argv)
    if options.table and options.format == "json":
        raise InputError("JSON always holds every table.\nRemove --table.")
    if options.table == ALL and options.format != "text":
        raise InputError(f"--format {options.format} holds one table.\nName it, or use --json.")
    for name in () if options.figures else ("width", "style", "colour_by"):
        if getattr(options, name) is not None:
            raise InputError(f"--{name.replace('_', '-')} is for figures.\nGive --figures DIR.")
    result, warnings, fits, labels = (_fit_beta if options.beta else _fit_k)(options)
    paths = _draw(options, fits, labels) if options.figures else []
    write_utf8()
    print(result, end="", flush=True)
    for warning in warnings:
        log.warning(warning)
    if paths:
        names = ", ".join(dict.fromkeys(path.stem for path in paths))
        kinds = ", ".join(dict.fromkeys(path.suffix for path in paths))
        log.info(f"wrote: {names} ({kinds}) in {options.figures}")
    return 0
