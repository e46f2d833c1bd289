"""`hierfeat logs`: show why cells failed or were lost."""

import argparse

from hierfeat.messages import log
from hierfeat.store.records import Store
from hierfeat.sweeps.tracking.display import by_cause
from hierfeat.sweeps.tracking.logs import explain, select
from hierfeat.sweeps.tracking.states import store_states


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="hierfeat logs",
        description="Print a traceback for each cause of failure, and the log of each lost job.",
        epilog="example: hierfeat logs results d=16 n=4096 seed=0",
    )
    parser.add_argument("store", metavar="STORE")
    parser.add_argument("filters", nargs="*", metavar="KEY=VALUE", help="only these cells")
    options = parser.parse_args(argv)
    states, _ = store_states(Store.existing(options.store), log.warning)
    groups = by_cause(select(states, options.filters))
    if groups:
        print("\n\n".join(map(explain, groups)))
    else:
        log.info(f"No {'such ' if options.filters else ''}cell has failed or been lost.")
    return 0
