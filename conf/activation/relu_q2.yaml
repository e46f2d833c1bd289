# ReLU outside and Q2 inside.
defaults:
  - paper
  - _self_

sigma1: relu
