# Gaussian, with variance 1 + spike along one direction.
defaults:
  - gaussian
  - _self_

spike: 4.0
