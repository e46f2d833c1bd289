"""Whether a run met its limit on steps."""

import math

import pytest

from hierfeat.store.limits import met_limit, step_limit


@pytest.mark.parametrize(
    ("given", "automatic", "steps", "limit", "met"),
    [
        (100, None, 100, 100, True),
        (100.0, math.nan, 99.0, 100, False),
        ("auto", 400, 400, 400, True),
        ("auto", 400, 100, 400, False),
        (100, None, None, 100, False),  # it failed
        (None, None, 100, None, False),  # a trainer with a fixed number of steps
    ],
)
def test_the_limit_is_the_setting_or_what_auto_came_out_as(given, automatic, steps, limit, met):
    run = {"trainer.max_steps": given, "tuned.max_steps": automatic, "tuned.steps": steps}
    assert (step_limit(run), met_limit(run)) == (limit, met)
