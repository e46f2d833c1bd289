"""A member of a stack gives what it gives alone, or it is refused."""

from pathlib import Path

import numpy as np
import pytest
import torch
from pretend_gpu import PretendGpu

from hierfeat.cells.experiments import learning, stacked
from hierfeat.cells.experiments.seeding import seeded_cell
from hierfeat.errors import DivergenceError
from hierfeat.store.records import Store
from hierfeat.trainers.stacking.company import Company
from hierfeat.trainers.stacking.template import Template
from hierfeat.trainers.stages import course

COMMON = "trainer=end_to_end d=4 n_test=64 dtype=float64 trainer.batch_size=64"
SHORT = "trainer.max_steps=200"
TARGET = "target=single_index"
OURS = f"{TARGET} network=two_layer network.m1=8"
OWN = f"{TARGET} trainer.model=stacked_modules."
PLAIN = f"{OWN}Plain"
TOKENS = "task=stacked_modules.tokens trainer.model=stacked_modules.embedding"
MEMBERS = ("n=30 seed=1 trainer.lr=0.01", "n=150 seed=3")  # the first has a short batch
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def modules(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


@pytest.fixture
def cells(cell):
    def make(shared, members=MEMBERS):
        return [cell(" ".join(dict.fromkeys(f"{COMMON} {shared} {x}".split()))) for x in members]

    return make


def alone(cell, store):
    with seeded_cell(cell):
        return next(learning.run_cells([cell], store, "cpu"))


def together(cells, store, size=None):
    """Each cell's record, or its divergence. A cell joins whenever there is room."""
    training, waiting, finish, records = stacked.train(cells[0], store, "cpu"), cells[:], {}, {}
    next(training)
    while waiting or finish:
        seats = {}
        while waiting and len(finish) < (size or len(cells)):
            with seeded_cell(cell := waiting.pop(0)):
                seats[cell.id], finish[cell.id] = stacked.enter(cell, store)
        for key, ended in training.send(seats).items():
            try:
                records[key] = finish.pop(key)(ended)
            except DivergenceError as error:
                records[key] = error
    return [records[cell.id] for cell in cells]


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.numbers() == pytest.approx(theirs.numbers(), rel=1e-8, abs=1e-12)


@pytest.mark.parametrize(
    "settings",
    [
        f"{OURS} trainer.scaling=mup",
        *(
            pytest.param(settings, marks=slow)
            for settings in (
                f"{OURS} trainer.scaling=mup trainer.optimizer=sgd",
                *(f"{OWN}{name}" for name in ("layer_norm", "tied", "frozen", "convolution")),
                *(f"{OWN}{name}" for name in ("batch_norm", "transformer", "WarmedByBuffer")),
                *(f"{OWN}{name}" for name in ("DoubledInTraining", "ScaledInLargeSteps")),
                TOKENS,
                "task=stacked_modules.vectors network=two_layer network.m1=8",
                f"{PLAIN} trainer.loss=stacked_modules.huber",
                f"{PLAIN} trainer.optimizer=stacked_modules.two_groups",
                f"{OURS} trainer.optimizer=torch.optim.Adam trainer.weight_decay=0.01",
                f"{OURS} trainer.optimizer=sgd trainer.optimizer_args.nesterov=true",
            )
        ),
    ],
)
def test_members_equal_their_lone_runs(cells, store, settings):
    members = cells(f"{settings} {SHORT}")
    assert [(bool(x.stack), x.alone) for x in members] == [(True, "")] * 2
    assert_same(together(members, store), [alone(cell, store) for cell in members])


def test_a_short_batch_is_not_filled_up_to_a_size_that_cannot_be_stacked(cells, store):
    members = cells(f"{OWN}RandomInLargeSteps trainer.max_steps=5", ["n=20"])
    assert_same(together(members, store), [alone(cell, store) for cell in members])


@slow
def test_a_data_file_with_classes(cells, store, tmp_path):
    x = np.random.default_rng(0).standard_normal((400, 4))
    np.savez(path := tmp_path / "rows.npz", x=x, y=x[:, :3].argmax(1))
    members = cells(f"data=file data.path={path} network=two_layer network.m1=8 {SHORT}")
    assert_same(together(members, store), [alone(cell, store) for cell in members])


COUNTERS = ("attribute", "tensor", "dict", "object", "class", "global", "iterator")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        (f"{OWN}dropout", "draws at random"),
        (f"{OWN}Gru", "recurrent"),
        (f"{OWN}spectral", "attribute"),
        (f"{OWN}batch_statistics", "depends on its batch"),
        (f"{OWN}ScaledInLargeBatches", "depends on its batch"),
        (f"{OWN}RareGain", "depends on the seed"),
        (f"{OWN}OwnGenerator", "attribute"),
        *((f"{OWN}Counting trainer.model_args.where={x}", "attribute") for x in COUNTERS),
        (f"{OWN}CountingCalls", "evaluation mode"),
        *((f"{OWN}{x}", "hooks") for x in ("hook_on_weight", "hook_on_layer", "HookInForward")),
        (f"{OWN}Clamped", "changes its weights"),
        (f"{OWN}sharing_memory", "share their memory"),
        (f"{TOKENS} trainer.model_args.padding_idx=0", "padding_idx"),
        (f"{TOKENS} trainer.model_args.max_norm=100", "changes its"),
        (f"{PLAIN} trainer.loss=stacked_modules.annealed", "attribute"),
        (f"{PLAIN} trainer.optimizer=stacked_modules.clipping", "replaced"),
        (f"{PLAIN} trainer.optimizer=torch.optim.RMSprop", "not torch's Adam"),
    ],
)
def test_what_would_differ_in_a_stack_is_trained_alone(cell, settings, reason):
    planned = cell(f"trainer=end_to_end d=4 n=64 n_test=64 {settings}")
    assert not planned.stack
    assert reason in planned.alone


def test_each_has_its_own_schedule_whatever_its_company_and_whenever_it_joins(cells, store):
    own = (
        "n=30 trainer.lr=0.03 trainer.patience=1 trainer.max_steps=600",
        "n=100 trainer.lr=1e200 trainer.max_steps=50",
        "n=200 trainer.weight_decay=0 trainer.max_steps=73 noise=0.3",
        "n=40 trainer.lr=0.05 trainer.patience=2 trainer.length=2 trainer.max_steps=600",
        "n=90 trainer.weight_decay=2 trainer.validation=0.3 trainer.max_steps=120",
    )
    members = cells(f"{OURS} trainer.validate_every=5", own)
    assert len({cell.stack_id for cell in members}) == 1
    with pytest.raises(DivergenceError):
        alone(members[1], store)
    expected = [alone(cell, store) for cell in members if cell is not members[1]]
    assert expected[0].tuned["steps"] < 600  # its rate was cut until it ended
    for size in (2, 5):
        found = together(members, store, size)
        assert isinstance(found.pop(1), DivergenceError)
        assert_same(found, expected)


@pytest.mark.parametrize(
    "settings", [OURS, pytest.param(f"{OWN}batch_norm trainer.optimizer=sgd", marks=slow)]
)
def test_a_checkpoint_resumes_in_a_stack_or_alone(cells, store, monkeypatch, settings):
    schedule = "trainer.max_steps=50 trainer.validate_every=5 trainer.patience=1"
    members = cells(f"{settings} {schedule}")
    expected = [alone(cell, store) for cell in members]
    ways = (lambda: together(members, store), lambda: [alone(cell, store) for cell in members])
    for writing in ways:
        with monkeypatch.context() as patch:
            patch.setattr(
                course.Course, "wants_checkpoint", property(lambda x: x.progress.step == 30)
            )
            writing()
        assert [stacked.enter(x, store)[0].course.progress.step for x in members] == [30, 30]
        for resuming in ways:
            assert_same(resuming(), expected)
        for cell in members:
            store.remove(cell.id)


@pytest.mark.parametrize("settings", [OURS, pytest.param(f"{OWN}layer_norm", marks=slow)])
def test_on_a_gpu_a_step_costs_the_same_in_any_stack_and_never_waits(cells, store, settings):
    def counts(size, steps):
        length = f"trainer.max_steps={steps} trainer.validate_every={steps}"
        own = [f"n=100 seed={i} trainer.lr={0.01 / (i + 1)}" for i in range(size)]
        members = cells(f"{settings} {length}", own)
        seats = [stacked.enter(cell, store)[0] for cell in members]
        with PretendGpu() as gpu:
            problem, trainer = learning.build(members[0], device="cuda")
            company = Company(Template(trainer.start(problem), trainer.objective(problem), "cuda"))
            for cell, seat in zip(members, seats, strict=True):
                company.add(cell.id, seat)
            with gpu.counting() as counted:
                ended = company.train()
        assert len(ended) == size
        assert all(torch.isfinite(torch.tensor(x.progress.best_loss)) for x in ended.values())
        return counted

    small, large = (counts(size, 8) - counts(size, 4) for size in (2, 5))
    assert small == large
    assert small.keys() == {"operations"}
