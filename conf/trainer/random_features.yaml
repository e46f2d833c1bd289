# Algorithm 1's network with W untrained, and all n samples for the last layer.
_target_: hierfeat.trainers.RandomFeatures
_schema_: hierfeat.trainers.RandomFeatures
solver: ridge  # How the last layer is trained. cg is ridge for many samples, at network.m1=inf.
lambda2: auto  # Its weight decay. auto chooses on the training data.
eta2: auto  # gd's rate. auto is 1 / the largest curvature.
T: 10000  # gd takes T - 1 steps
