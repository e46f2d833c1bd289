"""The base of the networks that an optimizer trains."""

from torch import Tensor, nn


class Trainable(nn.Module):
    """`forward` maps inputs (n, d) to predictions (n,)."""

    def hidden(self, x: Tensor) -> Tensor:
        """The last hidden layer's pre-activations."""
        raise NotImplementedError

    def rate_factors(self, optimizer: str) -> list[tuple[Tensor, float]]:
        """Each trained parameter, with the factor on its rate."""
        return [(parameter, 1.0) for parameter in self.parameters()]
