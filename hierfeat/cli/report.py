"""hierfeat report: write one HTML page about a store or a table."""

import shlex
from dataclasses import replace
from pathlib import Path

from hierfeat.analysis.report import render_report
from hierfeat.cli.fit import Parser, add_fit_options, summarise, tell
from hierfeat.errors import InputError
from hierfeat.store import Store

DEFAULT_METRIC = "test_mse"
DEFAULT_THRESHOLD = 0.3


def main(argv: list[str]) -> int:
    parser = Parser(
        prog="hierfeat report",
        description="Write the fits, figures, failures and provenance as one HTML page. "
        f"The default is --metric {DEFAULT_METRIC} --threshold {DEFAULT_THRESHOLD}.",
    )
    add_fit_options(parser, required=False)
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="FILE.html")
    options = parser.parse_args(argv)
    options.metric = options.metric or DEFAULT_METRIC
    if options.threshold is None:
        if options.metric != DEFAULT_METRIC:
            raise InputError(f"{options.metric} has no default threshold.\nGive --threshold.")
        options.threshold = DEFAULT_THRESHOLD
    source, output = Path(options.source).expanduser(), options.output.expanduser()
    if output.resolve() == source.resolve():
        raise InputError(f"-o {output} would overwrite the results.\nGive another name.")
    notes: list[str] = []

    def note(message: object) -> None:
        if str(message) not in notes:
            notes.append(str(message))
            tell("note", str(message))

    store = Store.existing(source) if source.is_dir() else None
    summary = None
    if store is None or next(store.records(note), None):
        summary = summarise(options, note)
        if largest := max((point.d for fit in summary.fits for point in fit.usable), default=0):
            summary = replace(summary, predict=summary.predict or [2 * largest])
    page = render_report(
        f"Sample complexity: {source.resolve().name}",
        shlex.join(["hierfeat", "report", *argv]),
        summary,
        notes,
        (store.failures(note), store.records(note)) if store else None,
    )
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(
            f"{output} can't be written: {error.strerror}.\nGive -o a file in a writable folder."
        ) from error
    tell("wrote", str(output))
    return 0
