"""`sweep` and `measure` without a fork for each cell, for tests of hundreds of trivial cells."""

from functools import partial

import hierfeat

sweep = partial(hierfeat.sweep, cluster={"isolate": False})
measure = partial(hierfeat.measure, cluster={"isolate": False})
