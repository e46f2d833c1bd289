"""When gradient training cuts its rate and ends, on made-up errors, and the rows that it takes."""

import math
from dataclasses import replace

import numpy as np
import pytest

from hierfeat.trainers.stages.epochs import DRAWN_AT_ONCE, Epochs
from hierfeat.trainers.stages.progress import Progress
from hierfeat.trainers.stages.schedule import Schedule

USUAL = Schedule(patience=1000, length=1, limit=10**6, epoch=8, baseline=1, noise=0)


def follow(error, **changes):
    """Validate every 100 steps. Return the steps of the cuts, and the last step."""
    schedule, progress, cuts = replace(USUAL, **changes), Progress(), []
    while not schedule.has_ended(progress):
        progress.step += 100
        if schedule.judge(progress, error(progress.step)):
            cuts.append(progress.step)
    return cuts, progress.step


def level(error):
    return lambda step: error


@pytest.mark.parametrize(
    ("error", "first", "later"),
    [(0.51, 5000, 500), (0.49, 1000, 500), (0.0011, 1000, 500), (0.0009, 500, 300)],
)
def test_the_waits_are_those_of_the_manual(error, first, later):
    """A wait of 250 steps ends at the next validation."""
    cuts, end = follow(level(error))
    assert np.diff([100, *cuts]).tolist() == [first, later, later, later] and end == cuts[-1]


def test_a_plateau_is_judged_against_a_constants_error():
    assert follow(level(0.3), baseline=0.5)[0][0] == 5100


@pytest.mark.parametrize(
    ("error", "share", "counts"),
    [
        (0.9, 0.985, True),
        (0.9, 0.995, False),
        (0.1, 0.985, True),
        (0.1, 0.995, False),
        (1e-4, 0.45, True),
        (1e-4, 0.55, False),
    ],
)
def test_only_a_large_enough_fall_puts_off_the_first_cut(error, share, counts):
    cuts, _ = follow(lambda step: error * (share if step >= 400 else 1))
    assert cuts[0] == follow(level(error))[0][0] + 300 * counts


def test_the_fall_is_a_share_of_what_lies_above_the_noise():
    def error(step):
        return 0.4 - 0.002 * (step >= 400)

    assert [follow(error, noise=noise)[0][0] for noise in (0, 0.3)] == [1100, 1400]


def test_it_waits_at_least_an_epoch_unless_it_is_solved():
    assert follow(level(0.1), epoch=3000)[0] == [3100, 6100, 9100, 12100]
    assert follow(level(1e-4), epoch=3000) == follow(level(1e-4))


def test_it_waits_half_the_steps_that_it_has_needed_so_far():
    cuts, _ = follow(lambda step: 0.4 * 0.98 ** (min(step, 8000) / 100))
    assert cuts[0] == 12000


CURVES = {
    "plateau": level(1),
    "floor": level(0.1),
    "solved": level(1e-4),
    "overfitting": lambda step: 0.1 + abs(step - 3000) / 1e5,
    "decay": lambda step: 0.05 + 30 / step,
}


@pytest.mark.parametrize("length", [4, 16])
@pytest.mark.parametrize("name", CURVES)
def test_length_multiplies_the_time_at_the_full_rate(name, length):
    (short, *_), end = follow(CURVES[name])
    (long, *_), later = follow(CURVES[name], length=length)
    solved_at = 100 * (name == "solved")
    assert long - solved_at >= length * (short - solved_at) and later > end


def test_only_a_longer_run_outlasts_a_long_plateau():
    def error(step):
        return 1 if step < 15000 else 1e-4

    assert follow(error)[1] < 15000 < follow(error, length=4)[0][0]


def test_a_slow_steady_fall_goes_on_to_the_limit():
    """It gains 0.2% from one validation to the next."""
    assert follow(lambda step: math.exp(-step / 50_000), limit=100_000) == ([], 100_000)


def test_an_exact_fit_ends_at_once():
    assert follow(lambda step: 0.5 if step < 700 else 1e-10, length=16) == ([], 700)


def test_the_limit_ends_a_run_that_would_wait():
    assert follow(level(1), limit=300) == ([], 300)


@pytest.mark.slow
def test_a_cells_length_reaches_its_schedule(run):
    keys = "trainer=end_to_end network=two_layer network.m1=8 d=4 n=32 n_test=64 noise=3"
    keys += " trainer.patience=1 trainer.validate_every=4"
    short, long = (run(f"{keys} trainer.length={length}") for length in (1, 4))
    assert long["steps"] > 2 * short["steps"] and long["max_steps"] == 4 * short["max_steps"]


def epochs(rows, batch_size):
    return Epochs(rows, batch_size, 0)


SIZES = [(10, 3), (100, 32), (1000, 128), (DRAWN_AT_ONCE, 4096), (DRAWN_AT_ONCE + 77, 5000)]


@pytest.mark.parametrize(("rows", "batch_size"), SIZES)
def test_each_epoch_has_each_row_once_in_a_new_order(rows, batch_size):
    count = 2 * DRAWN_AT_ONCE // rows + 2  # more than are drawn together
    batches = epochs(rows, batch_size).batches(0, steps := -(-count * rows // batch_size))
    assert batches.shape == (steps, batch_size)
    passes = batches.ravel()[: count * rows].reshape(count, rows)
    assert (np.sort(passes) == np.arange(rows)).all()
    assert len(np.unique(passes, axis=0)) > 0.99 * count


@pytest.mark.parametrize(("rows", "batch_size"), [*SIZES, (10**5, 2 * DRAWN_AT_ONCE + 1)])
def test_the_batches_depend_only_on_the_step(rows, batch_size):
    steps = 3 * max(rows, DRAWN_AT_ONCE) // batch_size + 2
    whole, going_on = epochs(rows, batch_size).batches(0, steps), epochs(rows, batch_size)
    for start, stop in [(0, 1), (1, steps // 2), (steps // 2, steps)]:
        for source in (going_on, epochs(rows, batch_size)):
            assert np.array_equal(source.batches(start, stop - start), whole[start:stop])


@pytest.mark.parametrize("rows", [2, 127, 128])
def test_a_batch_that_can_hold_every_row_is_an_epoch(rows):
    assert epochs(rows, 128).batches(5, 3).tolist() == [list(range(rows))] * 3
    assert epochs(rows, 128).steps == 1


def test_a_single_row_fills_the_batch():
    assert epochs(1, 4).batches(DRAWN_AT_ONCE // 4 - 1, 2).tolist() == [[0] * 4] * 2


@pytest.mark.slow
def test_a_parity_gets_past_its_plateau_and_ends_once_it_is_solved(run):
    keys = "trainer=end_to_end target=staircase target.link=z1*z2*z3 data=hypercube d=32"
    keys += " network=two_layer network.m1=64"
    assert run(f"{keys} n=1024")["test_mse"] < 0.01
    easy = run(f"{keys} n=2048")
    assert easy["test_mse"] < 0.01 and easy["steps"] < 7000


def test_a_run_that_is_far_worse_than_a_constant_has_its_rate_cut_soon():
    assert follow(level(60))[0][0] == 1100
