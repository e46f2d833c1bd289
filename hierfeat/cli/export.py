"""hierfeat export: print a store's results as CSV."""

import sys

from hierfeat.analysis.tables.export import as_rows, for_export, write_csv
from hierfeat.analysis.tables.selecting import rows_where
from hierfeat.cli.arguments import Parser, wanted_values, write_utf8
from hierfeat.messages import note
from hierfeat.store.records import Store
from hierfeat.sweeps.tracking.table import read_stores


def main(argv: list[str]) -> int:
    parser = Parser(prog="hierfeat export", description="Print a CSV row for each run.")
    add = parser.add_argument
    add("stores", nargs="+", metavar="STORE", help="the folders that sweeps wrote to")
    add("--where", nargs="+", action="extend", metavar="KEY=V1,V2", help="keep only these rows")
    add("--id", action="store_true", help="add each cell's ID, as the last column")
    options = parser.parse_args(argv)
    stores = [Store.existing(path) for path in options.stores]
    table = for_export(read_stores(stores, note))
    if options.where and len(table):
        table = table.take(rows_where(table, wanted_values("--where", options.where))).compact()
    write_utf8()
    write_csv(*as_rows(table, options.id), sys.stdout)
    return 0
