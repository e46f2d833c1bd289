# Wang, Nichani and Lee (2023): ridge learns one feature, and the last layer learns its link.
defaults:
  - override /activation@_global_.activation: relu
  - override /network@_global_.network: medium

_target_: hierfeat.trainers.PolynomialFeature
_schema_: hierfeat.settings.frozen_trainers.PolynomialFeatureSettings
degree: 3  # of the feature; the inner neurons are Hermite polynomials up to this degree
n1: null  # samples of the first stage; null shares n evenly
n2: null  # samples of the second; with both given, n is their sum
solver: ridge  # the last layer: ridge, or gd for T - 1 steps of gradient descent
lambda2: auto  # its weight decay; auto is generalised cross-validation
eta2: auto  # gd's rate; auto is 1 / the largest curvature
T: 10000
