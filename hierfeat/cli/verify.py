"""`hierfeat verify`: run some of a store's cells again, and list those that differ."""

from dataclasses import replace

from hierfeat.analysis.tables.selecting import select_entries
from hierfeat.cells.cell import Cell
from hierfeat.cells.corrections import is_corrected
from hierfeat.cli.arguments import Parser, wanted_values
from hierfeat.errors import InputError
from hierfeat.messages import log
from hierfeat.store.records import Store
from hierfeat.sweeps.sweep import warning_once
from hierfeat.sweeps.tracking.display import duration, labels, plural
from hierfeat.sweeps.verifying import sample, verify

CORRECTED = "this release has corrected such cells, as its changelog says. Run their sweep again."
AMPLIFIED = (
    "That is a stack's rounding, which this run amplifies: its weights' last digits do as much."
)


def main(argv: list[str]) -> int:
    parser = Parser(
        prog="hierfeat verify",
        description="Run a sample of a store's cells again, each in a new process, and list those "
        "that differ beyond rounding. It changes no record, and exits with 1 if any differ.",
    )
    add = parser.add_argument
    add("store", metavar="STORE")
    add("--cells", type=int, default=10, metavar="N", help="how many (default: %(default)s)")
    add("--where", nargs="+", action="extend", metavar="KEY=V1,V2", help="choose among these cells")
    options = parser.parse_args(argv)
    if options.cells < 1:
        raise InputError(f"--cells {options.cells} would check nothing.\nGive 1 or more.")
    store, on_damage = Store.existing(options.store), warning_once()
    wanted = wanted_values("--where", options.where or [])
    if not (records := list(store.records(on_damage))):
        raise InputError(f"{options.store} has no finished cells.\nRun a sweep into it first.")
    if not (records := select_entries(records, wanted)):
        raise InputError("no cell has all of these settings.\nChange --where.")
    chosen = sample(records, options.cells)
    log.info(
        f"Running {len(chosen):,} of {plural(len(records), 'cell')} again. "
        f"They took {duration(sum(record.seconds for record in chosen))}."
    )
    differing = unchecked = amplified = 0
    for record, label in zip(chosen, labels([Cell(x.config) for x in chosen]), strict=True):
        verdict = verify(store, record, on_damage)
        if verdict.amplified:
            amplified += 1
            print(
                "\n  ".join([f"{label} id={record.id}", *verdict.differences, AMPLIFIED]),
                flush=True,
            )
            continue
        if verdict.differences and is_corrected(record):
            verdict = replace(verdict, obstacle=CORRECTED)
        if verdict.obstacle:
            unchecked += 1
            print(f"{label} id={record.id}\n  can't be checked: {verdict.obstacle}", flush=True)
        elif verdict.differences:
            differing += 1
            remark = (
                "" if verdict.same_code else " (by your present code, as the store has no copy)"
            )
            lines = [f"{label} id={record.id}{remark}", *verdict.differences]
            print("\n  ".join(lines), flush=True)
    checked = plural(len(chosen) - unchecked, "cell")
    if unchecked:
        print(f"{plural(unchecked, 'cell')} could not be checked.")
    if not differing:
        if unchecked < len(chosen):
            print(f"{checked} checked, and none differs{' beyond rounding' if amplified else ''}.")
        return 1 if unchecked else 0
    print(f"{checked} checked: {differing:,} differed.", flush=True)
    log.info(
        "Look for a changed library or unlisted file, a generator without a seed, or a state "
        "that one cell left for the next in a shared process. "
        "`hierfeat forget` removes cells, so that their sweep runs them again."
    )
    return 1
