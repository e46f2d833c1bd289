"""Where a descent has got to, and the checkpoint from which it can go on."""

import contextlib
import io
import math
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hierfeat.numerics.deferred import torch
from hierfeat.store.kept import load_arrays, save_arrays
from hierfeat.trainers.stages.optimizers import Stepper


@dataclass
class Progress:
    step: int = 0
    best_step: int = 0
    best_loss: float = math.inf
    best: dict[str, Any] = field(default_factory=dict)  # the network's state at that step
    to_beat: float = math.inf  # the validation error that would count as progress
    since: int = 0  # the step of the last progress or cut
    first_stall: float = math.inf
    cuts: int = 0
    history: list[list[float]] = field(default_factory=list)

    def save(self, path: Path, network: dict[str, Any], optimizers: Sequence[Any]) -> None:
        buffer = io.BytesIO()
        with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
            torch.save([vars(self), network, list(optimizers)], buffer)
            save_arrays(path, {"torch": np.frombuffer(buffer.getbuffer(), np.uint8)})

    @classmethod
    def resume(cls, path: Path | None, network: "torch.nn.Module", stepper: Stepper) -> "Progress":
        """Without a checkpoint of plain tensors and numbers it starts afresh, to the same end."""
        if not path or "torch" not in (arrays := load_arrays(path) or {}):
            return cls()
        try:
            saved = torch.load(io.BytesIO(arrays["torch"].tobytes()), "cpu", weights_only=True)
        except pickle.UnpicklingError:
            return cls()
        counters, weights, optimizers = saved
        network.load_state_dict(weights)
        for each, state in zip(stepper.optimizers, optimizers, strict=True):
            each.load_state_dict(state)
        return cls(**counters)
