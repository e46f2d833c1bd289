"""A user's module under `end_to_end`, against a plain torch loop that takes the same steps.

python benchmarks/own_module.py [device=cuda]

Ours includes the sampling, the validations and the copies of the best weights.
"""

from functools import partial

import torch
from timing import best_times, chosen_device
from torch import nn

from hierfeat import Problem
from hierfeat.trainers import EndToEnd

D, N, STEPS = 16, 4096, 1000


def network(d: int, width: int) -> nn.Module:
    layers = [nn.Linear(d, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(width, 1))


def plain(x: torch.Tensor, y: torch.Tensor, width: int, kind: type, **keys: bool) -> None:
    module = network(D, width).to(x.device)
    optimizer = kind(module.parameters(), lr=1e-3, **keys)
    for batch in torch.randint(N, (STEPS, 128), device=x.device):
        optimizer.zero_grad()
        nn.functional.mse_loss(module(x[batch])[:, 0], y[batch]).backward()
        optimizer.step()


def main() -> None:
    problem = Problem(d=D, device=chosen_device(), code={"mine.network": network})
    x, y = problem.training().take(N)
    optimizers = {
        "adamw": partial(plain, kind=torch.optim.AdamW, fused=True),
        "torch.optim.RMSprop": partial(plain, kind=torch.optim.RMSprop),
    }
    for width in (32, 256):
        for name, loop in optimizers.items():
            keys = {"optimizer": name, "lr": 1e-3, "max_steps": STEPS}
            trainer = EndToEnd(model="mine.network", model_args={"width": width}, **keys)
            ours, theirs = best_times(
                partial(trainer.fit, problem, N), partial(loop, x, y, width), repeats=5
            )
            print(f"width {width}, {name}: {ours:.2f} s, {ours / theirs:.2f} times a plain loop")


if __name__ == "__main__":
    main()
