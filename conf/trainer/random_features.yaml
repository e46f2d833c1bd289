# The same network with W untrained, and all n samples for the last layer.
_target_: hierfeat.trainers.RandomFeatures
_schema_: hierfeat.settings.frozen_trainers.RandomFeaturesSettings
solver: ridge  # the last layer: ridge, or gd for T - 1 steps of gradient descent
lambda2: auto  # its weight decay; auto is generalised cross-validation
eta2: auto  # gd's rate; auto is 1 / the largest curvature
T: 10000
