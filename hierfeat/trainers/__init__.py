"""The learning methods, one in each file, behind one interface."""

from hierfeat.trainers.base import Fit, Trainer, evaluate
from hierfeat.trainers.layerwise import Layerwise
from hierfeat.trainers.random_features import RandomFeatures
