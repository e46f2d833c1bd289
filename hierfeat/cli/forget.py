"""`hierfeat forget`: remove some cells from a store, or undo a `--same-code`."""

import json
import sys
import uuid
from collections.abc import Sequence

from hierfeat.analysis.tables.selecting import select_entries
from hierfeat.cells.cell import Cell
from hierfeat.cli.arguments import Parser, wanted_values
from hierfeat.errors import InputError, StoreError
from hierfeat.messages import log
from hierfeat.store.records import ALIASES, Failure, Record, Store
from hierfeat.store.version_index import VersionEntry, code_versions
from hierfeat.store.versions import claims_to_undo
from hierfeat.store.writing import write_atomically
from hierfeat.sweeps.tracking.display import command_for, plural, state_table
from hierfeat.sweeps.tracking.states import CellState, store_jobs

Entries = Sequence[Record | Failure]


def main(argv: list[str]) -> int:
    parser = Parser(
        prog="hierfeat forget",
        description="Say which cells match, and remove them once you confirm. A later sweep runs "
        "them again.",
    )
    parser.add_argument("store", metavar="STORE")
    parser.add_argument("filters", nargs="*", metavar="KEY=V1,V2", help="as for `fit --where`")
    parser.add_argument(
        "--same-code",
        nargs="?",
        const="",
        metavar="VERSION",
        help="undo the last --same-code, or this version's, and remove the cells that ran under it",
    )
    parser.add_argument("--yes", action="store_true", help="remove them without asking")
    options = parser.parse_intermixed_args(argv)
    if bool(options.filters) == (options.same_code is not None):
        parser.error("give either KEY=VALUE or --same-code")
    store = Store.existing(options.store)
    found: list[Record | Failure] = [*store.failures(log.warning), *store.records(log.warning)]
    entries = list({entry.id: entry for entry in found}.values())
    claims = [] if options.filters else _claims(store, options.same_code)
    if claims:
        chosen = [entry for entry in entries if _ran_under(entry, claims)]
    elif not (chosen := select_entries(entries, wanted_values("forget", options.filters))):
        log.info("No cell matches.")
        return 0
    states = [
        CellState(Cell(x.config), "done" if isinstance(x, Record) else "failed") for x in chosen
    ]
    if states:
        print(state_table(states), flush=True)
    what = f"{len(chosen):,} of the store's {plural(len(entries), 'cell')}"
    what += "".join(f", and the note that {x.name} {x.code} is {x.same_as}" for x in claims)
    if not options.yes:
        log.info(f"This would remove {what}.")
        if not _confirmed():
            log.info("Nothing was removed. --yes removes them.")
            return 0
    ids = {entry.id for entry in chosen}
    _remove(store, chosen, [entry for entry in entries if entry.id not in ids], claims)
    log.info(f"Removed {what}.")
    if any(not claim.claimed for claim in claims):
        log.warning(
            "an earlier release made that note, and its records don't say which version ran them. "
            f"{command_for('verify', store)} finds those that differ."
        )
    return 0


def _claims(store: Store, code: str) -> list[VersionEntry]:
    if not (claims := claims_to_undo(store, code)):
        known = [x.code for x in store.version_index.by_version.values() if x.is_claim]
        cure = f"Give one of: {', '.join(known)}." if known else "There is nothing to undo."
        raise InputError(f"--same-code has made no alias {code or 'in this store'}.\n{cure}")
    if any(job.active for job in store_jobs(store, log.warning)):
        raise InputError(
            "the store has jobs, which may yet write cells under that alias.\n"
            f"Wait for them, or stop them with {command_for('cancel', store)}."
        )
    return claims


def _ran_under(entry: Record | Failure, claims: Sequence[VersionEntry]) -> bool:
    aliases = entry.provenance.get(ALIASES, {}) if isinstance(entry, Record) else {}
    return any(aliases.get(claim.name) == claim.code for claim in claims)


def _remove(store: Store, chosen: Entries, others: Entries, claims: Sequence[VersionEntry]) -> None:
    """It deletes before it writes, as the disk may be full."""
    for entry in chosen:
        store.remove(entry.id)
    # `--same-code` must not take a version whose cells are all gone for the last one swept.
    gone = {version for entry in chosen for _, version in code_versions(entry.config)}
    gone -= {version for entry in others for _, version in code_versions(entry.config)}
    emptied = [x for x in store.version_index.by_version.values() if (x.name, x.same_as) in gone]
    store.remove_versions([*claims, *emptied])
    # Without this, `status` would find them in the launches, and call them lost.
    path = store.path / "launches" / "forgotten" / f"{uuid.uuid4().hex}.json"
    try:
        write_atomically(path, json.dumps({"ids": sorted(entry.id for entry in chosen)}))
    except StoreError as error:
        log.warning(f"{error} `status` will call these cells lost until they run again.")


def _confirmed() -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    print("Remove them? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
