"""`hierfeat logs`: show why cells failed or were lost."""

import argparse

from hierfeat.store import Store
from hierfeat.sweeps.display import by_cause, say, warn
from hierfeat.sweeps.logs import explain, select
from hierfeat.sweeps.states import store_states


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="hierfeat logs",
        description="Print a traceback for each cause of failure, and the log of each lost job.",
        epilog="example: hierfeat logs results d=16 n=4096 seed=0",
    )
    parser.add_argument("store", metavar="STORE")
    parser.add_argument("filters", nargs="*", metavar="KEY=VALUE", help="only these cells")
    options = parser.parse_args(argv)
    states, _ = store_states(Store.existing(options.store), warn)
    groups = by_cause(select(states, options.filters))
    if groups:
        print("\n\n".join(map(explain, groups)))
    else:
        say(f"No {'such ' * bool(options.filters)}cell has failed or been lost.")
    return 0
