# Damian, Lee and Soltanolkotabi (2022): one step on a two-layer network, then the last layer.
defaults:
  - override /activation@_global_.activation: relu
  - override /network@_global_.network: two_layer

_target_: hierfeat.trainers.TwoLayerStep
_schema_: hierfeat.settings.frozen_trainers.TwoLayerStepSettings
n1: null  # samples of the first stage; null shares n evenly
n2: null  # samples of the second; with both given, n is their sum
eta1: auto  # the step's rate; auto gives pre-activations of root mean square 1
steps: 1  # all on the same batch
rate: 0.2  # of the steps after the first, for each neuron
weight_decay: 0.0  # in the steps after the first
temperature: 0.0  # Langevin noise of variance 2 * rate * temperature after each step
solver: ridge  # the last layer: ridge, or gd for T - 1 steps of gradient descent
lambda2: auto  # its weight decay; auto is generalised cross-validation
eta2: auto  # gd's rate; auto is 1 / the largest curvature
T: 10000
