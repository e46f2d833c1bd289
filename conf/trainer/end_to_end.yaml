# Every layer trained, with early stopping.
defaults:
  - override /activation@_global_.activation: relu
  - override /network@_global_.network: narrow

_target_: hierfeat.trainers.EndToEnd
_schema_: hierfeat.trainers.EndToEnd
scaling: standard  # How rates follow the width
model: null  # Your class or function that makes a torch module from d, in place of network
model_args: {}  # Its other arguments, as in trainer.model_args.width=64
batch_size: 128  # Samples in a step, or all if there are no more
max_steps: auto  # The most steps. auto follows the run.
length: 1  # Train this many times as long. `measure` raises it as needed.
validation: 0.1  # The share of n that is held out
validate_every: 100  # Steps between validations
patience: 10  # Validations without progress before the rate is cut
loss: auto  # auto is cross_entropy for classes. Or a function of predictions and labels.
optimizer: adamw  # sgd has momentum 0.9. Or torch.optim.RMSprop, or a class or function of yours.
optimizer_args: {}  # Its other arguments, as in trainer.optimizer_args.eps=1e-6
lr: auto  # The rate. auto depends on the optimizer.
weight_decay: auto  # Likewise
