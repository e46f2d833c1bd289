# The order matters: a target may bring its own data, and a trainer its own network and activation.
defaults:
  - _self_
  - data: sphere
  - target: power_sum
  - activation: paper
  - network: three_layer
  - trainer: layerwise
  - cluster: local
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

d: 16
n: 4096  # every sample that the method sees: 4096, 1e5, or arithmetic such as 4*d**2 or 12*D
seed: 0
noise: 0.0  # standard deviation of the training labels' noise
n_test: 16384
dtype: float32  # or float64
device: auto  # or cpu, cuda
store: results

# Hydra leaves nothing outside the store.
hydra:
  job:
    name: hierfeat
    chdir: false
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${store}/multirun/${now:%Y%m%d-%H%M%S-%f}
  help:
    app_name: hierfeat run
