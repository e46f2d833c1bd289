"""The options of `network`, which are widths, and the networks that trainers train.

The torch modules are imported on first use, so that planning loads no torch.
"""

from typing import TYPE_CHECKING

from hierfeat.lazy import on_first_use
from hierfeat.networks.widths import Network, Neuron, ThreeLayer, TwoLayer

if TYPE_CHECKING:
    from hierfeat.networks.architectures import (
        BottleneckNetwork,
        OutputNeuronNetwork,
        ResidualNetwork,
    )
    from hierfeat.networks.embeddings import (
        Embedding,
        QuadraticEmbedding,
        frozen_embedding,
        inner_weights,
    )
    from hierfeat.networks.outputs import one_output, predict_change, rows_for
    from hierfeat.networks.perceptron import Perceptron
    from hierfeat.networks.three_layer import ThreeLayerNetwork
    from hierfeat.networks.trainable import Trainable

__all__ = [
    "BottleneckNetwork",
    "Embedding",
    "Network",
    "Neuron",
    "OutputNeuronNetwork",
    "Perceptron",
    "QuadraticEmbedding",
    "ResidualNetwork",
    "ThreeLayer",
    "ThreeLayerNetwork",
    "Trainable",
    "TwoLayer",
    "frozen_embedding",
    "inner_weights",
    "one_output",
    "predict_change",
    "rows_for",
]


__getattr__ = on_first_use(
    __name__,
    {
        "Embedding": "embeddings",
        "QuadraticEmbedding": "embeddings",
        "frozen_embedding": "embeddings",
        "inner_weights": "embeddings",
        "BottleneckNetwork": "architectures",
        "OutputNeuronNetwork": "architectures",
        "ResidualNetwork": "architectures",
        "one_output": "outputs",
        "predict_change": "outputs",
        "rows_for": "outputs",
        "Trainable": "trainable",
        "Perceptron": "perceptron",
        "ThreeLayerNetwork": "three_layer",
    },
)
