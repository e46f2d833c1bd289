# Allen-Zhu and Li (2019): a two-layer network, plus a second one that corrects its output.
defaults:
  - override /network@_global_.network: narrow

_target_: hierfeat.trainers.Residual
_schema_: hierfeat.trainers.Residual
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
