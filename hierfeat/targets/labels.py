"""The labels that come with a file or a task."""

from dataclasses import dataclass

from hierfeat.data import Data, File, Task
from hierfeat.errors import InputError
from hierfeat.numerics.deferred import Tensor
from hierfeat.targets.base import Target, TargetFunction


def _unknown(_: Tensor) -> Tensor:
    raise InputError("these labels have no known features.\nUse a built-in target.")


@dataclass(frozen=True, kw_only=True)
class Labels(Target):
    """The file's own labels: numbers or classes."""

    has_features = False

    def check(self, d: int, data: Data) -> None:
        if isinstance(data, Task):
            return
        if not isinstance(data, File):
            raise InputError("target=labels needs a file.\nUse data=file data.path=FILE.")
        _ = data.labels

    def function(self, d: int, data: Data, seed: int, device: str = "cpu") -> TargetFunction:
        """It can't be called. Samples take their labels from the data."""
        self.check(d, data)
        return TargetFunction(_unknown, _unknown, 0.0, 1.0, device)
