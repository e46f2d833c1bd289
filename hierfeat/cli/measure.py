"""`hierfeat measure`: find k to a precision, choosing the cells that it takes."""

import argparse
import shlex

from hierfeat.cells.host.process import collect_garbage_rarely
from hierfeat.cli.arguments import Parser, write_utf8
from hierfeat.cli.sweep import add_sweep_options, source_and_overrides
from hierfeat.errors import InputError
from hierfeat.measuring.answers import as_json, as_tables
from hierfeat.measuring.definition import DEFAULT_BUDGET, read_measurement, read_question
from hierfeat.measuring.following import INTERRUPTED, detach, run_measurement
from hierfeat.measuring.telling import tell_endings, without_repeats
from hierfeat.measuring.terms import Question

EPILOG = """keys:
  d=interval(LO,HI)     it chooses the d. A list of three or more fixes them.
  KEY=interval(LO,HI)   tune this key at each d, in its logarithm. At most two keys.
  KEY=V1,V2             a k for each value, and their differences
It chooses n and the seeds. `hierfeat sweep --help` lists the other keys.

examples:
  hierfeat measure function=mine.run 'd=interval(16,256)' --metric error --threshold 0.1
  hierfeat measure function=mine.run 'd=interval(16,256)' 'args.lr=interval(1e-4,1)' \\
    --metric error --threshold 0.1 --precision 0.05 --budget 2h cluster=slurm --detach
  hierfeat measure trainer=layerwise,ntk 'd=interval(8,32)' --metric test_mse --threshold 0.3
"""


def _parser() -> Parser:
    parser = Parser(
        prog="hierfeat measure",
        usage="%(prog)s [NAME|FILE] [KEY=VALUE...] --metric M --threshold T [options]",
        description="Find the k in n* ~ d^k to a precision, choosing the cells that it takes.",
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--metric", required=True, metavar="M", help="one that the trainer or function reports")
    add(
        "--threshold",
        required=True,
        metavar="T",
        help="n* is where M reaches T: a number, or arithmetic in d. If M is only ever 0 or 1, "
        "T is the chance of a 1",
    )
    add("--success-rate", type=float, metavar="P", help="in this share of the runs (default: 0.5)")
    add("--direction", choices=("falling", "rising"), help="default: from M's name or the runs")
    add(
        "--precision",
        type=float,
        default=Question.precision,
        metavar="H",
        help="stop at this half-width of k's 95%% interval (default: %(default)s)",
    )
    add(
        "--budget",
        default=DEFAULT_BUDGET,
        metavar="TIME",
        help="such as 90s or 12h. Waiting in SLURM's queue is free (default: %(default)s)",
    )
    add("--axis", default="d", metavar="KEY", help="measure n* against this key in place of d")
    add("--pilot-seeds", type=int, metavar="N", help="tune on at least this many")
    add("--json", action="store_true", help="print the result as JSON")
    add(
        "--detach",
        action="store_true",
        help="start the jobs, and return at once. The same command prints their answer",
    )
    add_sweep_options(parser)
    return parser


@without_repeats()
def main(argv: list[str]) -> int:
    options = _parser().parse_intermixed_args(argv)
    if not options.arguments:
        raise InputError(
            "there is nothing to measure.\nGive function=MODULE.NAME or a trainer, and "
            "'d=interval(16,256)'."
        )
    collect_garbage_rarely()
    rising = options.direction and options.direction == "rising"
    question = read_question(
        options.metric,
        options.threshold,
        rising,
        options.success_rate,
        options.precision,
        options.pilot_seeds,
        options.axis,
    )
    measurement = read_measurement(
        *source_and_overrides(options.arguments),
        question,
        options.budget,
        options.config_dir,
        options.same_code,
    )
    command = shlex.join(["hierfeat", "measure", *(word for word in argv if word != "--detach")])
    if options.detach:
        detach(measurement, command, as_json=options.json)
        return 0
    measured = run_measurement(measurement, command)
    write_utf8()
    print(as_json(measured) if options.json else as_tables(measured), end="", flush=True)
    tell_endings(measured)
    if any(each.ending == INTERRUPTED for each in measured):
        return 130
    return int(any(each.ending.reason == "failed" for each in measured))
