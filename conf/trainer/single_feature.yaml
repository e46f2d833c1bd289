# Nichani, Damian and Lee (2023): one step from W = 0, then the last layer.
defaults:
  - override /activation@_global_.activation: relu_q2

_target_: hierfeat.trainers.SingleFeature
_schema_: hierfeat.settings.frozen_trainers.SingleFeatureSettings
n1: null  # samples of the first stage; null shares n evenly
n2: null  # samples of the second; with both given, n is their sum
eta1: auto  # the step's rate; auto gives pre-activations of root mean square 1
solver: ridge  # the last layer: ridge, or gd for T - 1 steps of gradient descent
lambda2: auto  # its weight decay; auto is generalised cross-validation
eta2: auto  # gd's rate; auto is 1 / the largest curvature
T: 10000
