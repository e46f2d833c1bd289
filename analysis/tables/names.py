"""How the names of columns are compared."""

import re

# Trackers put these before a setting's or a metric's own name.
SETTING_PREFIX = re.compile(r"(params|config)[./]")
METRIC_PREFIX = re.compile(r"(metrics|summary|summary_metrics)[./]")


def normal_name(name: str) -> str:
    """` Test MSE` is `test_mse`."""
    return re.sub(r"[\s_-]+", "_", name.strip().strip("#\ufeff\u200b").strip().casefold())


def bare_name(name: str) -> str:
    """`params.d` and `config/d` are `d`."""
    name = normal_name(name)
    prefix = SETTING_PREFIX.match(name) or METRIC_PREFIX.match(name)
    return name[prefix.end() :] if prefix else name
