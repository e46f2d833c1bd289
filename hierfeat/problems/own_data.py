"""Try a user's distribution while planning."""

from dataclasses import dataclass

import numpy as np

from hierfeat.cells.cell import is_built_in
from hierfeat.data import Data, File
from hierfeat.errors import InputError
from hierfeat.numerics.streams import BLOCK

# A second moment is wrong if it is off by this share of its scale, and by so many standard errors.
# Both are wide, as heavy tails make a sample's moments rough.
LEAST_ERROR, LEAST_STANDARD_ERRORS = 0.5, 8


@dataclass(frozen=True)
class DataTrial:
    """What two calls of `draw` showed."""

    reuses_buffer: bool = False
    contradiction: str = ""  # of what the class declares, on which the built-in targets rely

    def check(self) -> None:
        if self.contradiction:
            raise InputError(self.contradiction)


def try_data(data: Data, d: int) -> DataTrial:
    if is_built_in(type(data).__module__) or isinstance(data, File):
        return DataTrial()
    rng = np.random.default_rng(0)
    try:
        first, x = (np.asarray(data.draw(rng, BLOCK, d)) for _ in range(2))
        return DataTrial(bool(np.may_share_memory(first, x)), _contradiction(data, x))
    except Exception:  # it may need what only the jobs have, where a real mistake will show
        return DataTrial()


def _contradiction(data: Data, x: np.ndarray) -> str:
    (n, d), name, squares = x.shape, type(data).__name__, np.square(x)
    if data.on_sphere and not np.allclose(squares.sum(1), d, rtol=1e-3):
        return f"{name} draws inputs off the sphere of radius √d.\nSet on_sphere = False in it."
    declared, found = np.linalg.matrix_power(data.covariance_root(d), 2), x.T @ x / n
    scale = np.sqrt(np.outer(declared.diagonal(), declared.diagonal()))
    variances = np.maximum(squares.T @ squares / n - found**2, 0)
    allowed = np.maximum(LEAST_ERROR * scale, LEAST_STANDARD_ERRORS * np.sqrt(variances / n))
    excess = np.abs(found - declared) - allowed
    i, j = np.unravel_index(excess.argmax(), excess.shape)
    if not excess[i, j] > 1e-9:
        return ""
    return (
        f"{name} draws inputs with E[x{i + 1}·x{j + 1}] = {found[i, j]:.2g}, and the target needs "
        f"{declared[i, j]:.2g}.\nDraw them with mean 0 and variance 1, or give covariance_root(d)."
    )
