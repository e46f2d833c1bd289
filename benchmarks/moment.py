"""The moment, features included, against one bare float32 product FᵀF of ready-made features."""

from timing import best_times, chosen_device, one_thread

from hierfeat import Problem
from hierfeat.numerics.moment import label_moments
from hierfeat.numerics.quadratics import quadratic_features
from hierfeat.numerics.streams import BLOCK, SampleStream

N = 2**16


def compare(d: int, device: str) -> None:
    samples = Problem(d=d, device=device).first_stage()
    x, y = samples.take(N)
    blocks = list(zip(x.split(BLOCK), y.split(BLOCK), strict=True))
    drawn = SampleStream(blocks.__getitem__, concurrent=samples.concurrent)
    features = quadratic_features(x)[:, :-1].contiguous()
    ours, bare = best_times(
        lambda: next(label_moments(drawn, [N], d)),
        lambda: features.T @ features,
        repeats=15 if d == 16 else 3,
    )
    print(
        f"moment, d = {d}: {ours:.3f} s; bare product: {bare:.3f} s; {bare / ours:.2f} times faster"
    )


if __name__ == "__main__":
    device = chosen_device()
    for d in (16, 32, 64):
        compare(d, device)
    if device == "cpu":
        print("One thread, as each of a sweep's workers has:")
        with one_thread():
            compare(16, device)
