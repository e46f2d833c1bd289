# Three layers, small enough to train whole.
defaults:
  - three_layer
  - _self_

m1: 256
m2: 256
