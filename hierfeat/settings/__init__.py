"""Typed settings of every component: defaults, checks and cost estimates, all without torch.

A planner needs only these. The numerical classes inherit them, and so make the same checks.
"""
