import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl
import torch

from hierfeat import Problem, ThreeLayer
from hierfeat.activations import Pair
from hierfeat.data import Sphere
from hierfeat.numerics.streams import BLOCK, SampleStream, running_means
from hierfeat.numerics.threads import in_turn, large_product, side_by_side
from hierfeat.trainers import Layerwise, evaluate


@pytest.mark.parametrize("threads", [3], indirect=True)
def test_results_are_collected_in_order_though_they_end_out_of_order(threads):
    second_ended, collected = threading.Event(), []

    def work(item):
        if item == 0:
            assert second_ended.wait(30)
        if item == 1:
            second_ended.set()
        return item, torch.get_num_threads()

    side_by_side(work, range(20), collected.append)
    assert collected == [(item, 1) for item in range(20)]


def test_only_a_few_items_are_held_at_once(threads):
    made, ahead = [], []
    items = (made.append(item) or item for item in range(100))
    side_by_side(int, items, lambda item: ahead.append(len(made) - item))
    assert len(ahead) == 100 and max(ahead) <= 2 * threads + 1


def test_an_error_reaches_the_caller_and_leaves_its_threads_as_they_were(threads):
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = threadpoolctl.threadpool_info(), threading.active_count()
        with pytest.raises(ZeroDivisionError):
            side_by_side(lambda item: 1 / (item - 9), range(50), float)
        assert (threadpoolctl.threadpool_info(), threading.active_count()) == before
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == threads


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_the_work_has_the_callers_autograd_mode(threads, mode):
    def modes(_):
        return torch.is_grad_enabled(), torch.is_inference_mode_enabled()

    with mode():
        seen = []
        side_by_side(modes, [0], seen.append)
        assert seen == [modes(0)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1.0, 1e38])
@pytest.mark.parametrize("gradients", [False, True])
def test_a_product_within_a_block_is_torchs(threads, scale, gradients, monkeypatch):
    monkeypatch.setattr("hierfeat.numerics.threads.torch_is_fastest", lambda: False)
    generator = torch.Generator().manual_seed(0)
    a = (torch.rand(40, 50, generator=generator) * scale).T
    b = torch.rand(40, 30, generator=generator).add_(1).requires_grad_(gradients)
    products = []
    side_by_side(lambda _: large_product(a, b), [0], products.append)
    torch.testing.assert_close(products[0], a @ b)
    assert products[0].requires_grad == gradients


def test_a_users_samples_are_made_on_the_calling_thread(threads):
    callers = set()

    def block(index):
        callers.add(threading.current_thread())
        return torch.zeros(BLOCK, 1), torch.full((BLOCK,), float(index))

    samples = SampleStream(block, concurrent=True)
    ((mean,),) = running_means(samples, [9 * BLOCK], lambda x, y: [y.sum()])
    assert mean == 4 and callers == {threading.current_thread()}


@pytest.mark.parametrize("threads", [3], indirect=True)
def test_a_users_activation_stays_on_the_calling_thread(threads):
    callers = set()

    class Mine(Pair):
        def outer(self, t):
            callers.add(threading.current_thread())
            return super().outer(t)

    network = ThreeLayer(m1=32)
    Layerwise().fit(Problem(d=8, activation=Mine(), network=network), 8 * BLOCK)
    assert callers == {threading.current_thread()}
    assert Problem(d=8, network=network).training().concurrent


@pytest.mark.parametrize("threads", [3], indirect=True)
def test_a_users_inputs_and_labels_stay_on_the_calling_thread(threads):
    callers = set()

    class Mine(Sphere):
        def draw(self, rng, count, d):
            callers.add(threading.current_thread())
            return super().draw(rng, count, d)

    def labels(x, y=None):
        callers.add(threading.current_thread())
        return x[:, 0]

    ours = Problem(d=8)
    theirs = Problem(d=8, data=Mine()).first_stage()
    for samples in (theirs, ours.second_stage(labels), ours.first_stage().relabel(labels)):
        callers.clear()
        next(running_means(samples, [9 * BLOCK], lambda x, y: [y.sum()]))
        assert callers == {threading.current_thread()}
    assert ours.first_stage().stateless


@pytest.mark.parametrize("threads", [3], indirect=True)
def test_a_cell_is_the_same_side_by_side_as_in_turn_and_within_a_curve(threads, monkeypatch):
    problem, ns = Problem(d=8, network=ThreeLayer(m1=160), n_test=2048), [3000, 9000, 70_000]
    alone = [evaluate(problem, Layerwise().fit(problem, n)) for n in ns]
    assert [evaluate(problem, fit) for fit in Layerwise().fit_curve(problem, ns)] == alone
    monkeypatch.setattr("hierfeat.numerics.streams.side_by_side", in_turn)
    assert evaluate(problem, Layerwise().fit(problem, ns[-1])) == pytest.approx(alone[-1], rel=0.01)
