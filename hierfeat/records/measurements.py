"""What `measure` chose, so that `fit` can read its cells as it did."""

FIRST_PILOT_SEED = 1_000_000  # seeds from here up choose the tuned values, and are never fitted
