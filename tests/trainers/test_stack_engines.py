"""Each way of stepping a stack gives what a lone run does."""

import pytest
import torch
from pretend_gpu import PretendGpu
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from hierfeat import Problem, ThreeLayer, TwoLayer
from hierfeat.activations import Pair
from hierfeat.cells.experiments.learning import build
from hierfeat.trainers import EndToEnd
from hierfeat.trainers.stacking.company import Company
from hierfeat.trainers.stacking.gradients import Mapped, Replayed
from hierfeat.trainers.stacking.member import Member
from hierfeat.trainers.stacking.stack import Seat, Stack
from hierfeat.trainers.stacking.tape import Tape
from hierfeat.trainers.stacking.template import Template
from hierfeat.trainers.stacking.written_out import WrittenOut
from hierfeat.trainers.stages.training_run import TrainingRun

RELU = Pair(sigma1="relu", sigma2="relu", coefficients=[])


class Plain(nn.Module):
    def __init__(self, d):
        super().__init__()
        self.inner, self.out = nn.Linear(d, 6), nn.Linear(6, 1)

    def forward(self, x):
        return self.out(self.inner(x).tanh())


class InPlace(Plain):
    def forward(self, x):
        total = torch.tensor(1.0, dtype=x.dtype)
        total += 1
        h = self.inner(x.mul_(total)).relu_().clone()
        h[:, :2] *= 3
        return self.out(h.t_().T)


class Normalised(Plain):
    def __init__(self, d):
        super().__init__(d)
        self.inner = nn.Sequential(nn.Linear(d, 6, bias=False), nn.BatchNorm1d(6), nn.LayerNorm(6))


class Indexed(Plain):
    def forward(self, x):
        h = self.inner(x)
        return self.out(h[:, [5, 0, 1, 1, 3, 2]] * h.max(1, keepdim=True).values)


class Convolving(Plain):
    def __init__(self, d):
        super().__init__(d)
        self.inner = nn.Sequential(nn.Unflatten(1, (1, d)), nn.Conv1d(1, 2, d - 2), nn.Flatten())


class Spectral(Plain):
    def forward(self, x):
        return self.out(torch.fft.fft(self.inner(x)).real.tanh())


def through(function):
    """A module whose activation is computed out of torch's sight."""

    class Activation(torch.autograd.Function):
        forward = staticmethod(function)

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(output)

        @staticmethod
        def backward(ctx, slope):
            return slope * (1 - ctx.saved_tensors[0] ** 2)

        @staticmethod
        def vmap(info, axes, x):
            return Activation.apply(x), axes[0]

    class Module(Plain):
        def forward(self, x):
            return self.out(Activation.apply(self.inner(x)))

    return Module


ThroughNumpy = through(lambda x: torch.from_numpy(x.detach().numpy().copy()).tanh())
BarelyThroughNumpy = through(lambda x: x.tanh() + 1e-12 * torch.from_numpy(x.detach().numpy() + 0))
Branching = through(lambda x: x.tanh() if x.abs().max() < 1e9 else x)


def own(module, **keys):
    """A function from a seed and a device to a problem and its trainer."""

    def make(seed, device):
        problem = Problem(d=4, seed=seed, dtype="float64", device=device, code={"my.net": module})
        return problem, EndToEnd(model="my.net", **keys_for(seed) | keys)

    return make


def built_in(network, **keys):
    def make(seed, device):
        parts = {"network": network, "activation": RELU, "dtype": "float64", "device": device}
        return Problem(d=4, seed=seed, **parts), EndToEnd(**keys_for(seed) | keys)

    return make


def keys_for(seed):
    return {"lr": 0.003 * (1 + seed), "batch_size": 16, "max_steps": 200}


def seat_of(problem, trainer, n):
    run = TrainingRun(trainer, problem, n)
    course = run.course
    batch = course.x[: course.epochs.size], course.y[: course.epochs.size]
    return Seat(Member.of(run.network, run.stepper, run.objective, batch, course.held_x), course)


def company_of(make, ns, device="cpu"):
    problem, trainer = make(0, device)
    company = Company(Template(trainer.start(problem), trainer.objective(problem), device))
    seats = [seat_of(*make(seed, "cpu"), n) for seed, n in enumerate(ns)]
    return company, seats


def assert_as_alone(make, ns, engine):
    company, seats = company_of(make, ns)
    for key, seat in enumerate(seats):
        company.add(str(key), seat)
    assert type(Stack(company.template, seats).engine) is engine
    trained = company.train()
    assert len(trained) == len(ns)
    for seed, n in enumerate(ns):
        problem, trainer = make(seed, "cpu")
        (run := TrainingRun(trainer, problem, n)).train()
        ours, alone = trained[str(seed)].progress, run.course.progress
        assert ours.step == 200
        torch.testing.assert_close(ours.best, dict(alone.best), rtol=0, atol=1e-8)
        torch.testing.assert_close(ours.history, alone.history, rtol=0, atol=1e-8)


@pytest.mark.parametrize("ns", [(40, 64), (12, 40), (12, 15)], ids=["drawn", "padded", "whole"])
@pytest.mark.parametrize(
    ("make", "engine"),
    [
        (built_in(TwoLayer(m1=8)), WrittenOut),
        (built_in(ThreeLayer(m1=8, m2=6), scaling="mup", optimizer="sgd"), WrittenOut),
        (own(Plain), Replayed),
        (own(InPlace), Replayed),
    ],
    ids=["two layers", "three layers", "plain", "in place"],
)
def test_batches_of_each_kind(make, engine, ns):
    assert_as_alone(make, ns, engine)


@pytest.mark.parametrize("intel", [False, True])
def test_long_rows_and_each_library_of_products(monkeypatch, threads, intel):
    monkeypatch.setattr("hierfeat.numerics.threads.torch_is_fastest", lambda: intel)
    monkeypatch.setattr("hierfeat.trainers.stacking.optimizer.LONG_ROW", 1)
    make = built_in(ThreeLayer(m1=8, m2=6), weight_decay=0.1)
    company, seats = company_of(make, (12, 40))
    assert Stack(company.template, seats).optimizer._own_rates
    assert_as_alone(make, (12, 40), WrittenOut)


@pytest.mark.parametrize("module", [Normalised, Indexed, Convolving, Spectral, Branching])
def test_a_module_is_replayed_or_else_runs_its_own_code(module):
    assert_as_alone(own(module), (40, 64), Replayed)


@pytest.mark.parametrize("module", [ThroughNumpy, BarelyThroughNumpy], ids=["whole", "barely"])
def test_a_record_that_would_freeze_a_value_is_not_used(module):
    assert_as_alone(own(module), (40, 64), Mapped)


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        "task=examples.quadratic.quadratic trainer.model=examples.quadratic.Quadratic",
        "task=examples.hierarchy.hierarchy trainer.model=examples.hierarchy.Hierarchical",
        "trainer.model=examples.attention.Attention trainer.optimizer=sgd",
    ],
)
def test_the_examples(cell, keys):
    def make(seed, device):
        rest = f"seed={seed} trainer.lr={1e-3 * (1 + seed)} trainer.max_steps=200 dtype=float64"
        return build(cell(f"trainer=end_to_end d=4 n=64 n_test=64 {keys} {rest}"))

    assert_as_alone(make, (40, 64), Replayed)


def test_a_dead_neurons_momentum_ends_at_zero():
    company, (seat,) = company_of(built_in(TwoLayer(m1=8)), [40])
    member = seat.member
    member.layout.split(member.weights)["biases.0"][0] = -100
    member.memory.moments[0].fill_(1e-306)
    Stack(company.template, [seat]).advance()
    dead, *living = member.layout.split(member.memory.moments[0])["weights.0"]
    assert not dead.any() and torch.stack(living).all()


def calls_of(function, *inputs):
    """How often its Python runs for these inputs in turn, and what it then gives."""
    calls, out = [], torch.zeros(())

    def counted(x):
        calls.append(x)
        out.copy_(function(x).sum())

    tape = Tape(counted)
    for x in inputs:
        tape(x)
    return len(calls), out


@pytest.mark.parametrize(
    ("function", "calls"),
    [
        (lambda x: x[1:].T.exp()[0] * 3 + 1, 1),
        (lambda x: torch.bmm(x[:, :, None], x.T.contiguous().T[:, None]).view(-1)[1:7], 1),
        (lambda x: torch.bmm(x.expand(2, 3, 4), x[:2, :, None]).view(-1)[1:4], 1),
        (lambda x: x.sort(1).values[:, 0], 1),
        (lambda x: x * x.max().item(), 3),
        (lambda x: x[x > 0].view(-1, 1), 3),
        (lambda x: x.nonzero(), 3),
        (lambda x: x.view(torch.int32) % 7, 3),
        (lambda x: x.to_sparse().to_dense(), 3),
    ],
)
def test_a_tape_runs_its_function_again_only_where_it_must(function, calls):
    inputs = torch.randn(3, 3, 4, generator=torch.Generator().manual_seed(0))
    count, result = calls_of(function, *inputs)
    assert count == calls
    torch.testing.assert_close(result, function(inputs[-1]).sum().float())


class Kernels(TorchDispatchMode):
    """It sees a replay's kernels too, which are beneath the pretend GPU."""

    count = 0

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        self.count += not kernel.is_view
        return kernel(*args, **kwargs or {})


@pytest.mark.parametrize("n", [12, 40])
@pytest.mark.parametrize("make", [built_in(TwoLayer(m1=8)), own(Plain)], ids=["ours", "theirs"])
def test_a_gpu_does_no_more_for_a_larger_stack_and_is_not_waited_for(make, n):
    def counts(size):
        with PretendGpu() as gpu:
            company, seats = company_of(make, [n] * size, "cuda")
            for key, seat in enumerate(seats):
                company.add(str(key), seat)
            assert company.template.replays
            stack = Stack(company.template, seats)
            total = stack.y.new_zeros(size)
            with gpu.counting() as found:
                stack._take_steps(1, total)
                with Kernels() as kernels:
                    stack._take_steps(5, total)
        assert not found["synchronisations"]
        return found["operations"], kernels.count

    assert counts(2) == counts(5)
