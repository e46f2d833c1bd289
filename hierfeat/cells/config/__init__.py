"""From text to a checked cell: overrides, Hydra's composition, and each option's checks."""
