# Kernel ridge regression with one finite network's empirical NTK.
defaults:
  - override /activation@_global_.activation: relu
  - override /network@_global_.network: narrow

_target_: hierfeat.trainers.Linearized
_schema_: hierfeat.trainers.Linearized
bias_std: 0.0  # The scale of the network's biases
model: null  # Your class or function that makes a torch module from d, in place of network
model_args: {}  # Its other arguments, as in trainer.model_args.width=64
ridge: auto  # The delta in (K + delta I)^-1. auto chooses on the training data.
memory_gb: 2.0  # Solve directly within this, and by conjugate gradients beyond it
tolerance: 0.001  # Their relative residual
max_iterations: 500  # Their most iterations
