"""Train many networks of one shape at once. These modules import torch, so planning must not."""
