"""A difference in k is called a separation only if small d can't explain it."""

import math

import pandas as pd
import pytest

from hierfeat.analysis import compare, fit
from hierfeat.analysis.output.summary import Summary
from hierfeat.analysis.output.typeset import to_text


@pytest.mark.parametrize(
    ("kernel", "verdict"),
    [
        (lambda d: d**4 * math.exp(-4 / d), "no separation is shown: small d may explain"),
        (lambda d: d**5, "a separation is shown"),
    ],
)
def test_the_corrected_difference_decides(kernel, verdict):
    rows = [
        {"method": name, "d": d, "n": 2**i, "seed": s, "loss": law(d) * (1 + s / 100) / 2**i}
        for name, law in [("deep", lambda d: d**4), ("kernel", kernel)]
        for d in (8, 12, 16, 24, 32)
        for i in range(8, 30)
        for s in ((-2, 0, 1, 3) if name == "deep" else (-3, -1, 0, 2))
    ]
    fits = fit(pd.DataFrame(rows), "loss", 0.5)
    difference, summary = compare(*fits[::-1]), Summary(fits, fits[0])
    assert difference.k.low > 0 and f"kernel: {verdict}" in to_text(summary)
    (entry,) = summary.entries()[1]["differences"]
    assert entry["separation"] == (entry["difference_corrected_low"] > 0) == verdict.startswith("a")
