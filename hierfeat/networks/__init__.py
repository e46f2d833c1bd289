"""The options of `network`, which are widths. The networks themselves are in `hierfeat.models`."""

from hierfeat.networks.widths import Network, Neuron, ThreeLayer, TwoLayer

__all__ = ["Network", "Neuron", "ThreeLayer", "TwoLayer"]
