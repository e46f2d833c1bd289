"""What jobs tell one another, and what each of them makes of it."""

import json
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from designs import Design
from many_workers import Simulation, by_outcome

from hierfeat.measuring.board import Board, Work
from hierfeat.measuring.board_files import BoardFiles
from hierfeat.measuring.choosing import Chooser
from hierfeat.measuring.terms import Ladder, Proposal, Question, Run
from hierfeat.sweeps.tracking.survey import SILENCE_SECONDS

ASK = Question("m", 0.3, (8, 16, 32))


def work(seed, d=8, n=(10,)):
    return Work(0, Ladder(d, seed, (), n, seconds=100))


def joining(reach=None):
    return {"event": "join", "slots": 1, "reach": reach}


def taking(*works):
    return {"event": "take", "ladders": [x.to_json() for x in works]}


def finishing(work, value=0.1, key=""):
    runs = [Run(*place[:4], value, id=key) for place in work.places]
    return {"event": "done", "ladder": work.to_json(), "runs": runs}


def tell(board, job, time, event):
    board.apply(job, event | {"time": time}, time)
    board.reveal()


def board_of(*reaches):
    board = Board([[]])
    for job, reach in enumerate(reaches):
        tell(board, job, 0, joining(reach))
    return board


def shown(board):
    return sorted((run.d, run.seed) for run in board.runs[0].values())


def chooser_of(board, job, *wanted):
    def propose(groups, clock):
        have = {run.place for run in groups[0][1]}
        return [Proposal([x.ladder for x in wanted if x.places[0] not in have])]

    return Chooser(board, job, [ASK], 1e6, propose=propose, timer=lambda: 0.0)


def taken_by(chooser, *times):
    """What it takes with one free worker, which looks at each of these times."""
    found = []
    for now in times:
        tell(chooser.board, chooser.job, now, {"event": "beat"})
        chooser.refresh(now)
        if works := chooser.take(now, 1):
            tell(chooser.board, chooser.job, now, taking(*works))
        found += works
    return found


def test_runs_are_shown_in_the_order_in_which_they_were_taken_at_their_d():
    board = board_of(None, None, None)
    for job, each in enumerate([work(0), work(1), work(2, d=16)]):
        tell(board, job, 1 + job, taking(each))
    tell(board, 1, 5, finishing(work(1)))
    tell(board, 2, 6, finishing(work(2, d=16)))
    assert shown(board) == [(16, 2)] and board.is_taken(work(1))
    tell(board, 0, 7, finishing(work(0)))
    assert shown(board) == [(8, 0), (8, 1), (16, 2)] and not board.is_taken(work(1))


def test_the_runs_that_are_shown_are_never_the_quick_ones():
    """Half of all seeds cross, and those take a thirtieth of the time."""
    crosses = np.random.default_rng(0).random(400) < 0.5
    board, ends = board_of(None), np.arange(400) + np.where(crosses, 5, 150)
    events = [(seed, taking(work(seed))) for seed in range(400)]
    events += [(end, finishing(work(i), float(crosses[i]))) for i, end in enumerate(ends)]
    for time, event in sorted((x for x in events if x[0] < 250), key=lambda x: x[0]):
        tell(board, 0, time, event)
    values = [run.value for run in sorted(board.runs[0].values())]
    assert crosses[ends < 250].mean() > 0.65  # which is what has finished
    assert len(values) > 90 and values == list(crosses[: len(values)])


def test_a_ladder_that_two_jobs_took_counts_once():
    board = board_of(None, None)
    for time, event in enumerate([taking(work(0)), finishing(work(0), key="a")]):
        tell(board, 0, time, event)
        tell(board, 1, time + 0.5, event)
    assert shown(board) == [(8, 0)] and not board.pending and not board.taken
    assert [attempt.held for attempt in board.attempts] == [0, 0]


@pytest.mark.parametrize("says_so", [True, False])
def test_the_ladder_of_a_job_that_has_gone_is_run_though_it_is_no_longer_wanted(says_so):
    board = board_of(None, None)
    tell(board, 0, 1, taking(work(0)))
    chooser = chooser_of(board, 1)
    assert not taken_by(chooser, 2, 20) and not chooser.has_finished
    if says_so:
        tell(board, 0, 21, {"event": "leave"})
    now = 22 if says_so else SILENCE_SECONDS + 2
    assert taken_by(chooser, now, now + 1, now + 2) == [work(0)]
    tell(board, 1, now + 3, finishing(work(0)))
    assert not taken_by(chooser, now + 4) and chooser.has_finished


def test_a_job_that_joins_late_takes_only_what_is_left():
    board, wanted = board_of(None), [work(seed) for seed in range(4)]
    first = taken_by(chooser_of(board, 0, *wanted), 1, 2)
    tell(board, 0, 3, finishing(first[0]))
    tell(board, 1, 50, joining())
    second = taken_by(chooser_of(board, 1, *wanted), *range(50, 70))
    assert len(second) == 2 and {*first, *second} == set(wanted)


def test_a_job_takes_no_d_beyond_its_reach_and_then_leaves():
    board, wanted = board_of(16, None), [work(0, d=32), work(1, d=16)]
    small = chooser_of(board, 0, *wanted)
    assert taken_by(small, *range(1, 20)) == [work(1, d=16)]
    tell(board, 0, 20, finishing(work(1, d=16)))
    assert not taken_by(small, 21, 100) and small.is_needless(100) and not small.has_finished
    assert taken_by(chooser_of(board, 1, *wanted), 101, 102) == [work(0, d=32)]


def test_an_idle_job_leaves_while_another_works_but_the_last_one_stays():
    board = board_of(None, None)
    tell(board, 1, 1, taking(work(0)))
    idle = chooser_of(board, 0, work(0))
    assert not taken_by(idle, 2, 10) and not idle.is_needless(10)
    assert not taken_by(idle, 100) and not idle.is_needless(100)  # the other may have died
    tell(board, 1, 100, {"event": "beat"})
    assert idle.is_needless(101)


def test_the_budget_counts_only_the_time_in_which_some_job_runs():
    board, leaving = Board([[]]), {"event": "leave"}
    for job, start, end in [(0, 1000, 1010), (1, 1005, 1020), (0, 5000, 5003)]:
        tell(board, job, start, joining())
        tell(board, job, start, taking(work(start)))
        tell(board, job, end, leaving)
    assert board.spent(9000) == 23
    tell(board, 2, 9000, joining())
    tell(board, 2, 9000, taking(work(0)))
    assert board.spent(9004) == 27
    tell(board, 2, 9005, {"event": "beat"})
    assert board.spent(20_000) == 28  # it was killed


def test_a_line_is_read_once_it_is_whole_and_one_that_was_cut_short_is_passed_over(tmp_path):
    launch = SimpleNamespace(path=tmp_path)
    BoardFiles(launch, Board([[]])).tell(0, joining(), taking(work(0), work(1)))
    reader, path = BoardFiles(launch, Board([[]])), tmp_path / "board/0.jsonl"
    line = "\n" + json.dumps(finishing(work(0), math.inf) | {"time": 1.0})
    for part in (line[:40], line[40:], line[:40]):
        assert not reader.board.finished or part == line[:40]
        with path.open("a") as file:
            file.write(part)
        reader.poll()
    assert reader.board.finished == {work(0).key}
    BoardFiles(launch, Board([[]])).tell(0, joining(), taking(work(1)), finishing(work(1)))
    reader.poll()
    assert [run.value for run in reader.board.runs[0].values()] == [math.inf, 0.1]


def simulated(slots, poll_seconds=3, **options):
    design = Design()
    question = replace(design.question(), d=(8, 16, 32))
    simulation = Simulation(question, design.experiment(0, 0), slots, by_outcome(300), **options)
    chooser = simulation.run(poll_seconds, until=1e6)
    (end,) = chooser.proposals
    assert end.ending.reason == "precision" and abs(end.fit.k - 3) < 0.2
    assert not chooser.board.pending
    return simulation, chooser


def test_jobs_seldom_take_the_same_ladder_though_files_show_half_a_minute_late():
    simulation, _ = simulated([1] * 4, lag=30)
    assert simulation.twice < 0.05 * simulation.busy


def test_one_job_finishes_what_killed_ones_began():
    _, chooser = simulated([1] * 3, deaths={0: 2000, 1: 3500})
    assert chooser.job == 2


@pytest.mark.parametrize("count", [2, 30])
def test_it_goes_on_from_ladders_that_were_cut_short(count):
    runs = list(simulated([1])[1].board.runs[0].values())
    assert simulated([2], earlier=runs[:count])[0].twice == 0


def test_a_lone_worker_goes_to_the_group_that_has_had_the_least_time():
    board = Board([[Run(8, 4, 0, (), 1.0, seconds)] for seconds in (9, 1, 5)])
    tell(board, 0, 0, joining())
    proposals = [Proposal([work(1).ladder])] * 3
    chooser = Chooser(board, 0, [ASK] * 3, 1e6, propose=lambda *_: proposals)
    chooser.refresh(0)
    assert [x.group for x in chooser.take(0, 1)] == [1]
