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

d: 16  # The dimension of the inputs
seed: 0  # Decides the target, the samples and the weights
noise: 0.0  # The standard deviation of the training labels' noise
n_test: 16384  # The number of test samples
dtype: float32  # The precision of training
validation: 0.0  # The share of n to hold out for validation_mse. auto is 0.1, or the trainer's own.
n: 4096  # Every sample that the method sees, such as 4096, 1e5, 4*d**2 or 12*D
device: auto  # auto takes a GPU for cells that can use one
store: results  # The folder of results
keep: []  # What to store beside each record, such as [weights,history]
function: null  # MODULE.NAME of a function to run in place of the groups
task: null  # MODULE.NAME of a function (d, n, seed) -> (x, y), for target and data
args: {}  # The other arguments of either, as in args.lr=0.1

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
