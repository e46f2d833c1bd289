"""Where a curve crosses between two rungs, and how wrong that place can be."""

import numpy as np

from hierfeat.analysis.tables.curves import Curves
from hierfeat.store.table import Floats, Integers

_NOISY_SLOPES = 0.25, 0.45  # the seeds' scatter in a ratio of slopes, over which a bend fades out
# A jump is a fall by over 100 times, steeper than n^-4, after no slope of a fifth of its own.
_JUMP_DEPTH, _JUMP_SLOPE, _JUMP_WARNING = np.log(100), 4, 0.2


def describe_steps(curves: Curves, left: Integers, level: Floats) -> Floats:
    """Interpolate the steps that start at the rows `left`, and return four numbers for each.

    They are the distances in log n from the crossing to the rungs below and above it, and the
    slopes of the steps before and after, over this one's. A step that isn't there has NaN.
    """
    rows = left + np.arange(-1, 3)[:, None]
    curve = np.searchsorted(curves.starts, left, side="right") - 1
    absent = (rows < curves.starts[curve]) | (rows > curves.ends[curve])
    rows = np.where(absent, left, rows)
    x, y = np.log(curves.n[rows]), np.vstack([curves.value[rows], level])
    with np.errstate(all="ignore"):
        # An error is nearer to a power law in n than to a line.
        in_logs = (y[2] > 0) & (not curves.rising)
        y = np.where(in_logs, np.log(y.clip(0)), y)
        gap, slopes = y[2] - y[1], np.diff(y[:4], axis=0) / np.diff(x, axis=0)
        ratios = np.where(absent[[0, 3]], np.nan, slopes[[0, 2]] / slopes[1])
        # How deep a jump goes doesn't say where it was, and nor does a run that diverged.
        jumps = (gap < -_JUMP_DEPTH) & (slopes[1] < -_JUMP_SLOPE) & ~(ratios[0] > _JUMP_WARNING)
        is_blind = np.isinf(gap) | (in_logs & jumps)
        share = np.select([is_blind, gap == 0], [0.5, 1.0], (y[4] - y[1]) / gap)
    length = x[2] - x[1]
    return np.column_stack([share * length, (1 - share) * length, *ratios])


def ladder_error(steps: Floats) -> tuple[float, float]:
    """How far below and above the interpolated log n* the truth may lie, given each seed's step.

    The bend is 0 where the steps on either side have the same slope, and 1 for a jump. A gentle
    bend gives a parabola's error, and a jump gives the whole step. Seeds share this error, and
    their median keeps their noise from passing for a bend.
    """
    if not len(steps):
        return 0.0, 0.0
    ordered, known = np.sort(steps, axis=0), np.isfinite(steps).sum(axis=0)
    middle = ordered[[(known - 1) // 2, known // 2], np.arange(4)].mean(axis=0)
    below, above, before, after = np.where(known > 0, middle, np.nan).tolist()
    likeness = [min(x, 1 / x) if x > 0 else 0.0 for x in (before, after) if not np.isnan(x)]
    bend = round(1 - min(likeness, default=0.0), 9)
    # In heavy noise a step crosses because it is steep, and the seeds' spread holds that error.
    slopes = np.where(np.isfinite(steps[:, 2:]), steps[:, 2:], np.nan)
    if (deviations := np.abs(slopes - middle[2:])[~np.isnan(slopes)]).size > 2:
        bend *= float(np.interp(np.median(deviations), _NOISY_SLOPES, [1, 0]))
    parabola = bend * below * above / (2 * (below + above)) if below + above else 0.0
    # A curve that steepens stays short of the threshold for longer than its chord does.
    later = np.nan_to_num(after, nan=1.0) > np.nan_to_num(before, nan=1.0)
    return max(bend**4 * below, parabola * (not later)), max(bend**4 * above, parabola * later)
