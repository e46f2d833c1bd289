"""The networks that trainers train.

The torch modules among them are imported on first use, so that planning loads no torch.
"""

from typing import TYPE_CHECKING

from hierfeat.lazy import on_first_use

if TYPE_CHECKING:
    from hierfeat.models.architectures import (
        BottleneckNetwork,
        OutputNeuronNetwork,
        ResidualNetwork,
    )
    from hierfeat.models.embeddings import (
        Embedding,
        QuadraticEmbedding,
        frozen_embedding,
        inner_weights,
    )
    from hierfeat.models.perceptron import Perceptron
    from hierfeat.models.three_layer import ThreeLayerNetwork
    from hierfeat.models.trainable import Trainable

__all__ = [
    "BottleneckNetwork",
    "Embedding",
    "OutputNeuronNetwork",
    "Perceptron",
    "QuadraticEmbedding",
    "ResidualNetwork",
    "ThreeLayerNetwork",
    "Trainable",
    "frozen_embedding",
    "inner_weights",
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
        "Trainable": "trainable",
        "Perceptron": "perceptron",
        "ThreeLayerNetwork": "three_layer",
    },
)
