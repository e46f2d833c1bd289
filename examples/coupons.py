"""Do n draws collect all d coupons? The median n* is near d (log d + 0.367): no power law.

hierfeat sweep function=examples.coupons.run d=8,32,128,512,2048 'n=ladder(2*d,12*d,10)' \
  'seed=range(60)' store=coupons
hierfeat fit coupons --metric complete --threshold 0.5 --law 'c*d**k' --law 'a*d*log(d)+b*d'
"""

import numpy as np


def run(d: int, n: int, seed: int) -> dict:
    draws = np.random.default_rng([seed, d, n]).integers(d, size=n)
    return {"complete": len(np.unique(draws)) == d}
