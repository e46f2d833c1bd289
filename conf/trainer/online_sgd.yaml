# One pass over fresh samples, for one neuron or a two-layer network.
defaults:
  - override /activation@_global_.activation: auto
  - override /network@_global_.network: neuron

_target_: hierfeat.trainers.OnlineSgd
_schema_: hierfeat.trainers.OnlineSgd
lr: 0.05  # The rate, on a batch's mean gradient
batch_size: 8  # Fresh samples in a step
smoothing: 0.0  # The lambda of Damian et al., such as d**0.25
uses: 1  # Gradients on each batch. All but the last look ahead.
lookahead: auto  # Their rate. auto is batch_size / d for a neuron, and else lr.
start: random  # typical has an overlap of exactly 1 / sqrt(d)
normalise: sphere  # covariance gives w.x a variance of 1
simulate: full  # chain follows only the overlap: exact in law on Gaussian inputs, and as fast at any d
