# One quadratic feature, and a link with a linear part.
defaults:
  - polynomial
  - _self_

link: z1+z1**3/3
features: random
