"""Can a plane through 0 separate n random labels? The chance is 1/2 at n = 2d (Cover 1965).

hierfeat sweep function=examples.separable.run d=4,8,16,32 'n=ladder(d,4*d,9)' \
  'seed=range(30)' store=separable
hierfeat fit separable --metric separable --threshold 0.5 --law 'c*d'
"""

import numpy as np
from scipy.optimize import linprog


def run(d: int, n: int, seed: int) -> dict:
    rng = np.random.default_rng([seed, d, n])
    x, y = rng.standard_normal((n, d)), rng.choice([-1, 1], (n, 1))
    # Is there a w with y x·w ≥ 1 for every sample?
    program = linprog(np.zeros(d), A_ub=-y * x, b_ub=-np.ones(n), bounds=(None, None))
    if program.status not in (0, 2):  # neither solved nor proved infeasible
        raise RuntimeError(program.message)
    return {"separable": program.success}
