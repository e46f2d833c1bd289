"""Why a group's measurement ends, in words."""

import math
from collections.abc import Mapping

from hierfeat.analysis.estimation.cautions import MINIMUM_D
from hierfeat.analysis.estimation.exponents import Exponent
from hierfeat.measuring.evidence import Evidence, commonest_cause
from hierfeat.measuring.terms import Ending
from hierfeat.sweeps.tracking.display import duration

NO_K = Ending("floor", f"k needs {MINIMUM_D} values that cross the threshold.")


def _short(half: float, precision: float) -> str:
    return f"k is known to ±{half:.2g}, and not ±{precision:g}."


def reached(half: float) -> Ending:
    return Ending("precision", f"The precision was reached: k is known to ±{round(half, 4):.2g}.")


def spent(half: float, precision: float) -> Ending:
    return Ending("budget", f"The budget is spent: {_short(half, precision)}")


def too_dear(evidence: Evidence, d: float, *, is_located: bool) -> Ending:
    message = f"The budget doesn't {'finish' if is_located else 'reach'} {evidence.name(d)}"
    runs = [run for run in evidence.at.get(d, ()) if math.isfinite(run.value)]
    if runs and not is_located:
        top, nearest = max(run.n for run in runs), max if evidence.rising else min
        value = nearest(run.value for run in runs if run.n == top)
        message += f", where {evidence.question.metric} is {value:.3g} at n={top:,}"
    return Ending("budget", f"{message}.")


def slack(fit: Exponent, half: float, precision: float) -> Ending:
    why = "The n that can be run are too far apart"
    if sum(point.doubt - sum(point.ladder) for point in fit.usable) > 0:
        why = f"Runs that fail ({fit.curves.failures.cause}) might have crossed anywhere"
    return Ending("ran_out", f"{why}, and more seeds can't help. So {_short(half, precision)}")


def bend(fit: Exponent, half: float, precision: float) -> Ending:
    slopes = ", ".join(f"{k:.2f}" for _, _, k in fit.local_slopes)
    if k := fit.k_corrected:
        slopes += f", and the corrected k is {k.value:.2f} [{k.low:.2f}, {k.high:.2f}]"
    why = f"n* bends, and more seeds can't help. Its local slopes are {slopes}."
    return Ending("bend", f"{why} So {_short(half, precision)}")


def with_obstacles(
    ending: Ending,
    obstacles: Mapping[float, Ending],
    fit: Exponent,
    evidence: Evidence,
    forecast: float | None,
) -> Ending:
    """Begin with the d that have no n*, and end with what the user can do."""
    reason, message = ending.reason, ending.message
    if obstacles:
        top = fit.usable[-1].d if fit.usable else 0
        first = min(obstacles)
        wall = min((d for d in obstacles if d > top), default=first)
        budget = [d for d in sorted(obstacles) if obstacles[d].reason == "budget"]
        named = dict.fromkeys(sorted([first, wall, *budget[:1]]))
        reason = "budget" if budget or reason == "budget" else obstacles[wall].reason
        if reason == "failed" and evidence.working_d:
            reason = "ran_out"
        words = [obstacles[d].message for d in named]
        if reason == "failed":
            words = [f"Every run failed: {commonest_cause(evidence.runs)}."]
        elif fit.k is not None:
            span = f"Over {fit.curves.symbol} = {fit.usable[0].d:g} to {top:g}:"
            words.append(f"{span} {message[0].lower()}{message[1:]}")
        elif reason == "floor":
            words.append("Choose another threshold.")
        message = " ".join(words)
    if reason == "budget":
        forecast = forecast and forecast / evidence.budget.workers
        more = f" About {duration(max(forecast, 1))} more would do." if forecast else ""
        message += f"{more} Run it again to go on."
    return Ending(reason, message)
