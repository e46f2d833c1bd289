"""hierfeat report: write one HTML page about a store or a table."""

import argparse
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hierfeat.analysis.estimation.defaults import FOR_BETA, FOR_K, as_measure_had
from hierfeat.analysis.output.histories import history_figure, history_names, read_histories
from hierfeat.analysis.output.labels import names_of, read_labels
from hierfeat.analysis.output.pages import print_style, read_page, without_matplotlibrc
from hierfeat.analysis.output.report import findings_of_beta, findings_of_k, render_report
from hierfeat.analysis.reading import stores_of
from hierfeat.cells.options import catalogue
from hierfeat.cli.arguments import Parser, wanted_values
from hierfeat.cli.fit import add_fit_options, fit_decays, summarise
from hierfeat.errors import InputError
from hierfeat.messages import log, note
from hierfeat.store.commands import stored_commands
from hierfeat.store.mixing import Unmixed
from hierfeat.store.records import Record
from hierfeat.sweeps.tracking.sources import stored_sources

DEFAULT_METRIC = catalogue.default_metric()
DEFAULT_THRESHOLD = 0.3


def _fill_in_goal(options: argparse.Namespace, records: Sequence[Record]) -> None:
    """Take what is missing from `measure`, and only then from the defaults."""
    names = FOR_BETA if options.beta else FOR_K
    given = {name: getattr(options, name) for name in names}
    where = wanted_values("--where", options.where)
    asked = as_measure_had(options.source, given | {"where": where}, names)
    vars(options).update({name: asked[name] for name in names})
    if options.metric is None:
        metrics = dict.fromkeys(name for record in records for name in record.metrics)
        if len(metrics) > 1 and DEFAULT_METRIC not in metrics:
            raise InputError(
                f"there is no default metric.\nGive --metric one of: {', '.join(metrics)}."
            )
        options.metric = next(iter(metrics)) if len(metrics) == 1 else DEFAULT_METRIC
    if options.threshold is None and not options.beta:
        if options.metric != DEFAULT_METRIC:
            raise InputError(f"{options.metric} has no default threshold.\nGive --threshold.")
        options.threshold = DEFAULT_THRESHOLD


def main(argv: list[str]) -> int:
    parser = Parser(
        prog="hierfeat report",
        description="Write the answer, its figures, the provenance and the methods as one HTML "
        "page. The default is what `measure` was given, or else "
        f"--metric {DEFAULT_METRIC} --threshold {DEFAULT_THRESHOLD}.",
    )
    add_fit_options(parser)
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="FILE.html")
    parser.add_argument("--code", action="store_true", help="add the text of your modules")
    options = parser.parse_args(argv)
    sources = [Path(source).expanduser().resolve() for source in options.source]
    if (output := options.output.expanduser()).resolve() in sources:
        raise InputError(f"-o {output} would overwrite the results.\nGive another name.")
    notes: list[str] = []

    def remember(message: object) -> None:
        if str(message) not in notes:
            notes.append(str(message))
            note(message)

    stores = stores_of(options.source)
    records = Unmixed(stores, remember).all()
    _fill_in_goal(options, records)
    summary, decays = None, []
    if (records or not stores) and options.beta:
        decays = fit_decays(options, remember)
    elif records or not stores:
        summary = summarise(options, remember)
    runs = read_histories(stores, wanted_values("--where", options.where))
    names = names_of(fit.curves for fit in (summary.fits if summary else decays))
    labels = read_labels(options.label, names + history_names(runs))
    failures = [failure for store in stores for failure in store.failures(remember)]
    cell_ids = {*(record.id for record in records), *(failure.id for failure in failures)}
    with (
        without_matplotlibrc(),
        print_style(page := read_page(options.width, labels, options.style)),
    ):
        findings = findings_of_beta(decays, records, page) if decays else None
        if summary:
            largest = max((point.d for fit in summary.fits for point in fit.usable), default=0)
            predict = summary.predict or ([2 * largest] if largest else [])
            findings = findings_of_k(
                replace(summary, labels=labels, predict=predict), records, page
            )
        text = render_report(
            f"Sample complexity: {', '.join(source.name for source in sources)}",
            shlex.join(["hierfeat", "report", *argv]),
            findings,
            notes,
            stores,
            failures,
            records,
            histories=history_figure(runs, options.colour_by),
            commands=stored_commands(stores, remember),
            sources=stored_sources(stores, cell_ids, remember, with_text=options.code),
        )
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(
            f"{output} can't be written: {error.strerror}.\nGive -o a file in a writable folder."
        ) from error
    log.info(f"wrote: {output}")
    return 0
