"""The options of `data`: distributions of the inputs."""

from hierfeat.data.base import Data
from hierfeat.data.file import File
from hierfeat.data.gaussian import Gaussian
from hierfeat.data.heavy_tailed import HeavyTailed
from hierfeat.data.hypercube import Hypercube
from hierfeat.data.sphere import Sphere
from hierfeat.data.task import Task

__all__ = ["Data", "File", "Gaussian", "HeavyTailed", "Hypercube", "Sphere", "Task"]
