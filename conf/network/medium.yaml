# Three layers, small enough for ridge regression on the inner one.
defaults:
  - three_layer
  - _self_

m1: 256
m2: 2048
