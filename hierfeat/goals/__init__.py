"""The decisions that sweeps and fits share: has a run reached its goal, and which is best?"""
