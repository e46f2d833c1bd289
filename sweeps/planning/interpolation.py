"""Fill in a sweep's interpolations, such as ${oc.env:SCRATCH} or ${target.power}."""

import os
from collections.abc import Mapping
from typing import Any

from hydra.core.utils import setup_globals
from omegaconf import OmegaConf
from omegaconf.errors import InterpolationKeyError, OmegaConfBaseException

from hierfeat.environment import secret_variable
from hierfeat.errors import InputError


def resolve(key: str, value: Any, single: Mapping[str, Any], *, per_cell: bool = False) -> Any:
    """Return the value with its interpolations resolved. `single` has the keys of one value.

    With `per_cell`, one that names any other key is left for each cell to resolve.
    """
    if isinstance(value, list):
        return [resolve(key, item, single, per_cell=per_cell) for item in value]
    if isinstance(value, dict):
        return {k: resolve(key, item, single, per_cell=per_cell) for k, item in value.items()}
    found = _resolve_one(key, value, single, per_cell)
    if key.startswith("cluster.") and (name := secret_variable(os.fsencode(str(found)))):
        raise InputError(
            f"{key} holds the secret in {name}, which would be written to the jobs' scripts.\n"
            f"Jobs inherit the environment. In cluster.setup, leave ${{{name}}} to their shell."
        )
    return found


def _resolve_one(key: str, value: Any, single: Mapping[str, Any], per_cell: bool) -> Any:
    if value == "???":
        raise InputError(f"{key} is ???, which asks for a value.\nGive {key}=VALUE.")
    # In a line for the shell, ${HOME} is the shell's.
    if not isinstance(value, str) or ("${oc." if key == "cluster.setup" else "${") not in value:
        return value
    setup_globals()  # Hydra's own resolvers, such as ${now:%Y}
    try:
        config = OmegaConf.create()
        # `trainer` and `trainer.lr` can't both be in one config, so the one that is named wins.
        for name in sorted(single, key=lambda name: (f"${{{name}}}" in value, name)):
            OmegaConf.update(config, name, single[name], merge=False, force_add=True)
        OmegaConf.update(config, key, value, merge=False, force_add=True)
        found = OmegaConf.select(config, key, throw_on_missing=True)
        return OmegaConf.to_container(found, resolve=True) if OmegaConf.is_config(found) else found
    except (OmegaConfBaseException, RecursionError, ValueError) as error:
        cure = "Set or correct what it names."
        if isinstance(error, InterpolationKeyError):
            if per_cell:
                return value
            cure = "It can name only a key to which the sweep gives one value."
        reason = str(error).partition("\n")[0].rpartition("interpolation: ")[2].strip('".')
        raise InputError(f"{key}={value} can't be resolved: {reason}.\n{cure}") from None
