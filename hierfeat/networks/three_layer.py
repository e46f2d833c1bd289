"""The paper's three-layer network, as a torch module."""

import io
import json
import os
import zipfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from hierfeat.activations import Activation, Pair
from hierfeat.errors import InputError
from hierfeat.networks.embeddings import Embedding, QuadraticEmbedding, RandomEmbedding
from hierfeat.store.writing import write_atomically

FILE_VERSION = 1


class ThreeLayerNetwork(nn.Module):
    """f(x) = (1/m₁) Σ_j a_j σ₁(w_j·h(x) + b_j), with a frozen embedding h."""

    def __init__(
        self, embedding: Embedding, activation: Activation, W: Tensor, b: Tensor, a: Tensor
    ) -> None:
        super().__init__()
        self.embedding = embedding
        self.activation = activation
        self.W = nn.Parameter(W)
        self.b = nn.Parameter(b)
        self.a = nn.Parameter(a)

    @classmethod
    def symmetric(
        cls, embedding: Embedding, activation: Activation, shared: Tensor
    ) -> "ThreeLayerNetwork":
        """Neurons j and j + m₁/2 share a row of `shared` and have opposite a_j, so f = 0."""
        ones = shared.new_ones(len(shared))
        a = torch.cat([ones, -ones])
        return cls(embedding, activation, shared.repeat(2, 1), torch.zeros_like(a), a)

    def preactivations(self, x: Tensor) -> Tensor:
        return self.embedding(x) @ self.W.T

    def forward(self, x: Tensor | np.ndarray) -> Tensor:
        """Map inputs of shape (n, d) to predictions of shape (n,)."""
        hidden = self.preactivations(torch.as_tensor(x).to(self.a)) + self.b
        return self.activation.outer(hidden) @ self.a / len(self.a)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .npz file of plain arrays. It holds no pickle and no code."""
        arrays = {name: value.cpu().numpy() for name, value in self.state_dict().items()}
        activation = asdict(self.activation) if type(self.activation) is Pair else None
        header = json.dumps({"format": FILE_VERSION, "activation": activation})
        buffer = io.BytesIO()
        np.savez(buffer, header=header, **arrays)
        write_atomically(Path(path), buffer.getvalue())

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], activation: Activation | None = None
    ) -> "ThreeLayerNetwork":
        """Read a saved network onto the CPU. Pass `activation` if it was a class of your own."""
        try:
            with np.load(path, allow_pickle=False) as file:
                header = json.loads(file["header"].item())
                state = {name: torch.from_numpy(file[name]) for name in file if name != "header"}
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is not a saved network: {error}.") from error
        if header["format"] > FILE_VERSION:
            raise InputError(f"{path} is from a newer hierfeat.\nUpgrade to read it.")
        if activation is None and header["activation"] is None:
            raise InputError(f"{path} used an activation of your own.\nPass it as `activation`.")
        activation = activation or Pair(**header["activation"])
        embedding: Embedding
        if "embedding.V" in state:
            embedding = RandomEmbedding(state["embedding.V"], activation)
        else:
            embedding = QuadraticEmbedding(state["embedding.mixing"])
        return cls(embedding, activation, state["W"], state["b"], state["a"])
