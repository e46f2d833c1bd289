# Any Gegenbauer series as the inner activation.
defaults:
  - paper
  - _self_

coefficients: [0.0, 0.0, 1.0, 1.0, 1.0]
