"""hierfeat export: print a store's results as CSV."""

import sys

from hierfeat.analysis.tables.export import (
    records_of,
    tabulate,
    tabulate_stores,
    with_roles,
    write_csv,
)
from hierfeat.cli.arguments import Parser, wanted_values, write_utf8
from hierfeat.messages import note
from hierfeat.store.records import Store


def main(argv: list[str]) -> int:
    parser = Parser(prog="hierfeat export", description="Print a CSV row for each finished cell.")
    add = parser.add_argument
    add("stores", nargs="+", metavar="STORE", help="the folders that sweeps wrote to")
    add("--where", nargs="+", action="extend", metavar="KEY=V1,V2", help="keep only these rows")
    add("--id", action="store_true", help="add each cell's ID, as the last column")
    options = parser.parse_args(argv)
    stores = [Store.existing(path) for path in options.stores]
    if options.where:
        from hierfeat.analysis.tables.selecting import select_entries  # it imports pandas

        wanted = wanted_values("--where", options.where)
        chosen = select_entries(list(records_of(stores, note)), wanted)
        header, rows = with_roles(*tabulate(chosen, options.id), stores)
    else:
        header, rows = tabulate_stores(stores, note, options.id)
    write_utf8()
    write_csv(header, rows, sys.stdout)
    return 0
