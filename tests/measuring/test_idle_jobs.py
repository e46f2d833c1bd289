"""Which jobs give up their allocations while others work, and what their waiting costs."""

import pytest

from hierfeat.measuring.board import Board, Work
from hierfeat.measuring.choosing import Chooser
from hierfeat.measuring.terms import Ladder, Question

QUESTION = Question("error", 0.1, (8, 16, 32))


def board_of(reaches, holder):
    """Jobs that join at time 0. One takes a ladder at d = 8."""
    board = Board([[]])
    for job, reach in enumerate(reaches):
        board.apply(job, {"event": "join", "time": 0, "slots": 1, "reach": reach}, 0)
    ladders = [Work(0, Ladder(8, 0, (), (4,))).to_json()]
    board.apply(holder, {"event": "take", "time": 0, "ladders": ladders}, 0)
    return board


@pytest.mark.parametrize(
    ("reaches", "is_heard", "leaving"),
    [
        ([None, None, None], True, [0, 1]),
        ([None, None, 8], True, [1]),  # the next d will need one of them
        ([8, 8, None], True, [0, 1]),
        ([None, None, None], False, [1]),  # its node may be dead
    ],
)
def test_at_most_one_idle_job_stays(reaches, is_heard, leaving):
    board = board_of(reaches, holder=2)
    choosers = [Chooser(board, job, [QUESTION], 3600) for job in range(3)]
    for job in range(2 + is_heard):
        board.apply(job, {"event": "beat", "time": 40}, 40)
    for chooser in choosers[:2]:
        assert not chooser.take(0, free=1) and not chooser.is_needless(20)
    assert [x.job for x in choosers if x.is_needless(40)] == leaving


def test_a_job_that_finds_no_work_spends_no_budget():
    board = board_of([None, 8], holder=0)
    board.apply(0, {"event": "leave", "time": 10}, 10)
    board.apply(1, {"event": "leave", "time": 40}, 40)
    assert board.spent(100) == 10
