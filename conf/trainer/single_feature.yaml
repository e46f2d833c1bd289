# Nichani, Damian and Lee (2023): one step from W = 0, with random biases.
defaults:
  - override /activation@_global_.activation: relu_q2

_target_: hierfeat.trainers.SingleFeature
_schema_: hierfeat.trainers.SingleFeature
eta1: auto  # The step's rate. auto gives pre-activations of root mean square 1.
n1: null  # The first stage's samples. null is the rest of n, or half.
n2: null  # The second's, such as min(n/2,16384). Given both, n is their sum.
solver: ridge  # How the last layer is trained. cg is ridge for many samples, at network.m1=inf.
lambda2: auto  # Its weight decay. auto chooses on the training data.
eta2: auto  # gd's rate. auto is 1 / the largest curvature.
T: 10000  # gd takes T - 1 steps
