"""Fits in sentences: the answer, and a paragraph of methods for a paper.

A sentence says only what the fits and their records show. Where they show nothing, as a table
doesn't of its software, there is no sentence.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version

import numpy as np

from hierfeat.analysis.estimation.decays import Decay
from hierfeat.analysis.estimation.families import without_threshold
from hierfeat.analysis.estimation.points import Point
from hierfeat.analysis.output.labels import Labels, curves_label
from hierfeat.analysis.output.summary import Summary
from hierfeat.analysis.output.typeset import goal, span
from hierfeat.analysis.tables.curves import Curves
from hierfeat.cells.cell import SOURCE_KEY
from hierfeat.cells.options import catalogue
from hierfeat.store.labels import as_text
from hierfeat.store.limits import LENGTH, STEPS
from hierfeat.store.records import Record
from hierfeat.store.table import LAST_SETTINGS

MOST_NAMED = 4  # results in the answer. Of more, it gives the least and the greatest.


def _series(words: Iterable[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def _at(curves: Curves, values: Iterable[float]) -> str:
    return f"{curves.symbol} = {_series(f'{x:.10g}' for x in sorted(set(values)))}"


def _count(values: Sequence[float], noun: str) -> str:
    low, high = min(values), max(values)
    number = f"{low:,.10g}" if low == high else f"{low:,.10g} to {high:,.10g}"
    return f"{number} {noun}" if high == 1 else f"{number} {noun}s"


def _for(curves: Curves, labels: Labels) -> str:
    """Nothing for a table's only group, which has no name."""
    return f" for {curves_label(curves, labels)}" if curves.group or curves.predicted else ""


def _answer(law: str, symbol: str, found: Sequence[tuple[float, str]], total: int) -> str:
    """`found` has each exponent with its words, for those of the `total` fits that have one."""
    if len(found) > MOST_NAMED:
        results = f"from {min(found)[1]} to {max(found)[1]}, among {len(found)} fits"
    else:
        results = "; and ".join(filter(None, ["; ".join(x for _, x in found[:-1]), found[-1][1]]))
    lacking = total - len(found)
    rest = f" There is no {symbol} for {_count([lacking], 'other fit')}." if lacking else ""
    return f"{law}, with {results}.{rest}"


def _result(symbol: str, numbers: Iterable[str], where: str, fits_badly: bool) -> str:
    value, low, high = numbers
    doubt = ", where one power law fits badly" if fits_badly else ""
    return f"{symbol} = {value} (95% interval {low} to {high}){where}{doubt}"


def answer_of_k(summary: Summary) -> str:
    symbol, found = summary.fits[0].curves.symbol, []
    subject = f"The number of samples at which {goal(summary)}"
    for fit in summary.fits:
        if fit.k is not None:
            where = _for(fit.curves, summary.labels)
            where += f" over {symbol} = {span([point.d for point in fit.usable])}"
            numbers = (f"{x:.2f}" for x in (fit.k, fit.k_low, fit.k_high))
            found.append((fit.k, _result("k", numbers, where, fit.fits_badly)))
    if not found:
        return f"{subject} is known at too few {symbol} to give an exponent."
    return _answer(f"{subject} scales as {symbol}^k", "k", found, len(summary.fits))


def answer_of_beta(decays: Sequence[Decay], labels: Labels) -> str:
    metric, found = _metric(decays[0].curves, labels), []
    for each in decays:
        if each.beta is not None:
            where = _for(each.curves, labels)
            where += f" at {_at(each.curves, [each.d])}" if each.curves.has_axis else ""
            where += f" over n = {span(each.n_used)}"
            numbers = map(each.rounded, (each.beta, each.beta_low, each.beta_high))
            found.append((each.beta, _result("β", numbers, where, each.fits_badly)))
    if not found:
        return f"{metric} is known at too few n to give an exponent."
    return _answer(f"{metric} scales as n^(-β)", "β", found, len(decays))


def _metric(curves: Curves, labels: Labels) -> str:
    return labels.get(curves.metric, curves.metric)


def _settings(curves: Curves, labels: Labels) -> list[str]:
    """Those that neither the group's name nor the sentence on its tuning gives."""
    known = (*curves.group, *curves.chosen, *LAST_SETTINGS)
    return [
        f"{labels.get(key, key)}={as_text(value)}"
        for key, value in curves.settings.items()
        if value is not None and key not in known and not key.endswith(SOURCE_KEY)
    ]


def _runs(curves: Curves, labels: Labels, own: Sequence[str]) -> str:
    """`own` are the settings that it doesn't share with every group."""
    whose = _for(curves, labels) + (f" ({', '.join(own)})" if own else "")
    where = f" at {_at(curves, curves.d)}" if curves.has_axis else ""
    ladder = f"n = {span(curves.n.tolist())}"
    if curves.predicted:
        return f"The curves{whose} come from theory,{where} for {ladder}."
    if curves.dealt:
        return (
            f"The runs{whose}{where}, with {ladder}, were taken as independent, and those of "
            "each n were dealt at random into curves, which stand for seeds below."
        )
    d, seeds = np.unique(curves.d[curves.starts], return_counts=True)
    # A table's row may be a mean of several runs, and it need not have seeds.
    used = _count([len(curves.n)], "run" if curves.cells else "result")
    if curves.cells or seeds.max() > 1:
        ladder += f" and {_count(seeds.tolist(), 'seed')}"
        ladder += f" at each {curves.symbol}" if len(d) > 1 else ""
    return f"We used {used}{whose}{where}, with {ladder}."


def _training(curves: Curves, labels: Labels, records: Sequence[Record]) -> Iterator[str]:
    for key, chosen in curves.chosen.items():
        values = _series(f"{value:g}" for value in chosen.values())
        how = "set" if key == LENGTH else "tuned on separate pilot seeds,"
        yield f"In these, {labels.get(key, key)} was {how} to {values} at {_at(curves, chosen)}."
    if curves.tuned_by:
        yield (
            "Among the candidate settings of each seed and n, the run with the best "
            f"{labels.get(curves.tuned_by, curves.tuned_by)} was taken."
        )
    steps = [record.numbers().get(STEPS) for record in records]
    if steps and all(steps) and "trainer" in curves.settings:
        yield f"They took {_count(list(filter(None, steps)), 'step')} of training."
    if diverged := int(np.isinf(curves.value).sum()):
        yield f"Of these, {diverged:,} diverged."
    if failed := curves.failures.count:
        yield f"A further {_count([failed], 'run')} failed or did not finish."


def _experiments(
    groups: Sequence[Curves], labels: Labels, records: Mapping[str, Record]
) -> Iterator[str]:
    settings = [_settings(curves, labels) for curves in groups]
    shared = [x for x in settings[0] if all(x in others for others in settings)]
    for curves, own in zip(groups, settings, strict=True):
        yield _runs(curves, labels, [x for x in own if x not in shared])
        yield from _training(curves, labels, [records[x] for x in curves.cells if x in records])
    if shared:
        yield f"All had {', '.join(shared)}."
    # A user's function may give any number the name of one of ours.
    ours = all(curves.settings.get("trainer") and curves.cells for curves in groups)
    if ours and (metric := catalogue.metrics().get(groups[0].metric)):
        meaning = metric.meaning[0].lower() + metric.meaning[1:]
        yield f"The metric {_metric(groups[0], labels)} is {meaning}."


def _software(groups: Sequence[Curves], records: Mapping[str, Record]) -> str:
    fitted, cells = f"hierfeat {version('hierfeat')}", [x for each in groups for x in each.cells]
    sources = [records[x].provenance if x in records else {} for x in cells]
    releases = {source.get("versions", {}).get("hierfeat") for source in sources}
    if not releases or None in releases:
        return f"The fits were made with {fitted}."
    commits = {str(source.get("commit") or "") for source in sources}
    made = f"hierfeat {_series(sorted(releases))}"
    made += f" (commit {_series(sorted(commits))})" if all(commits) else ""
    made += ", with local edits" if any(records[x].changes() != "none" for x in cells) else ""
    return f"The runs were made with {made}, and the fits with {fitted}."


def _paragraph(
    groups: Iterable[Curves], labels: Labels, records: Sequence[Record], estimator: Iterable[str]
) -> str:
    # Several thresholds, or the d of one β, share their runs.
    if not (distinct := list({x.name: x for x in groups if len(x.n)}.values())):
        return ""
    by_id = {record.id: record for record in records}
    sentences = [*_experiments(distinct, labels, by_id), *estimator, _software(distinct, by_id)]
    return " ".join(sentences)


def _places(summary: Summary, applies: Callable[[Point], bool], *, usable: bool = True) -> str:
    """Such as `at d = 8 and 16 for layerwise`, or nothing if it applies nowhere."""
    places = [
        f"at {_at(fit.curves, d)}" + (_for(fit.curves, summary.labels) if summary.fits[1:] else "")
        for fit in summary.fits
        if (d := [point.d for point in (fit.usable if usable else fit.points) if applies(point)])
    ]
    return ", and ".join(places)


def _n_star(summary: Summary) -> Iterator[str]:
    usable = [point for fit in summary.fits for point in fit.usable]
    yield f"We define n* as the number of samples at which {goal(summary)}."
    ways: dict[str, Callable[[Point], bool]] = {
        "as the median over seeds of the n at which a seed's curve crosses the threshold, "
        "which we place between the n on either side": lambda point: point.variance is None,
        "from a generalised logistic curve in log n, fitted to the share of the runs that reach "
        "the threshold": lambda point: point.variance is not None and not any(point.ladder),
        "between the last n at which no run reaches the threshold and the first at which all "
        "do": lambda point: point.variance is not None and any(point.ladder),
    }
    used = [(way, test) for way, test in ways.items() if any(map(test, usable))]
    for index, (way, test) in enumerate(used):
        where = _places(summary, test)
        yield f"Instead, {where}, we estimate it {way}." if index else f"We estimate it {way}."
    if any(np.isinf(fit.curves.value).any() for fit in summary.fits):
        yield "A run that diverged counts as not reaching the threshold."
    if any(fit.curves.failures.n.size for fit in summary.fits):
        yield "Where a failed run could have moved n*, it counts as not reaching the threshold."
    if where := _places(summary, lambda point: point.censored, usable=False):
        yield f"The runs don't determine n* {where}, which we leave out."


def _k(summary: Summary) -> Iterator[str]:
    if not (fits := [fit for fit in summary.fits if fit.k is not None]):
        return
    symbol = fits[0].curves.symbol
    yield f"The exponent k is the least-squares slope of log n* against log {symbol}."
    parts = ["the scatter about the line", "the spacing of the n"]
    if repeated := [fit for fit in fits if any(point.seeds > 1 for point in fit.usable)]:
        where = "" if len(repeated) == len(fits) else " (where there are several)"
        parts.insert(0, f"the spread between seeds{where}")
    yield f"Its 95% interval uses Student's t, and allows for {_series(parts)}."


def methods_of_k(summary: Summary, records: Sequence[Record]) -> str:
    groups = map(without_threshold, summary.fits)
    return _paragraph(groups, summary.labels, records, [*_n_star(summary), *_k(summary)])


def _beta(decays: Sequence[Decay], labels: Labels) -> Iterator[str]:
    if not (decays := [decay for decay in decays if decay.beta is not None]):
        return
    ranges = [
        f"n = {span(each.n_used)}"
        + (f" at {_at(each.curves, [each.d])}" if each.curves.has_axis and decays[1:] else "")
        + (_for(each.curves, labels) if decays[1:] else "")
        for each in decays
    ]
    mean = ", averaged over seeds," if any(each.seeds > 1 for each in decays) else ""
    shared = {span(each.n_used) for each in decays}
    yield (
        "The exponent β is minus the least-squares slope of log "
        f"{_metric(decays[0].curves, labels)}{mean} against log n, over "
        f"{f'n = {min(shared)}' if len(shared) == 1 else _series(ranges)}."
    )
    gaps = sum(
        each.n_used[0] < rung.n < each.n_used[-1]
        for each in decays
        for rung in each.rungs
        if rung.left_out
    )
    if gaps:
        yield f"Within that range we leave out {_count([gaps], 'point')} without a usable mean."
    if any(each.runs_diverged for each in decays):
        yield "Runs that diverged are left out of the mean."
    repeated = [each.has_seed_noise for each in decays]
    if not any(repeated):
        yield "Its 95% interval rests on the scatter about the line."
    else:
        where = "" if all(repeated) else ", where several differ"
        yield f"Its 95% interval allows for that line's misfit and the seeds' covariance{where}."


def methods_of_beta(decays: Sequence[Decay], labels: Labels, records: Sequence[Record]) -> str:
    return _paragraph((x.curves for x in decays), labels, records, _beta(decays, labels))
