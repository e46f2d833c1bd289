"""Check the option that a config chooses in each group."""

import pkgutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from hierfeat.cells.cell import SOURCE_KEY, file_digest, instantiate, is_built_in
from hierfeat.cells.code.modules import Modules, import_afresh, version
from hierfeat.cells.experiments.checks import Once, as_json, require_module
from hierfeat.cells.options.formulas import make_option
from hierfeat.cells.options.keys import later_keys, unknown_key
from hierfeat.cells.options.signatures import (
    bare_names,
    check_arguments,
    evaluate_arguments,
    read_words,
)
from hierfeat.data import File
from hierfeat.errors import InputError, one_line
from hierfeat.messages import log
from hierfeat.trainers.base import Trainer


@dataclass(frozen=True)
class Component:
    """The option chosen in one group, checked at one d."""

    option: Any  # its instance, or None where a user's class can't be made while planning
    schema: Any  # an instance of the class under `_schema_`, or None
    config: dict[str, Any]  # its part of the cell's config
    files: dict[str, str]  # the user's data files that it reads: path to SHA-256
    modules: Modules
    values: dict[str, float]  # of its keys that are formulas in d
    code: dict[str, Any] = field(default_factory=dict)  # what its keys name, by MODULE.NAME
    revised: bool = False  # see `bare_names`


def check_component(group: str, given: Any, d: int, once: Once) -> Component:
    if not isinstance(given, dict) or not isinstance(given.get("_target_"), str):
        raise InputError(f"the {group} option has no _target_.\nName its class in its YAML file.")
    values = dict(given)
    target, schema_name = values.pop("_target_"), values.pop("_schema_", None)
    ours = is_built_in(target)
    modules = {} if ours else once(require_module, f"{group}._target_", target)
    option = schema = None
    formulas: dict[str, str] = {}
    texts: list[str] = []
    if schema_name:
        kind = _import(f"{group}._schema_", schema_name)
        names = {item.name for item in fields(kind)}
        # A user's subclass of one of our options may add keys of its own.
        if ours and (unknown := values.keys() - names):
            raise unknown_key(f"{group}.{min(unknown)}", [f"{group}.{name}" for name in names])
        schema, formulas = make_option(kind, {k: v for k, v in values.items() if k in names}, d)
        option, values = schema, values | asdict(schema)
        omitted = [item for item in later_keys(kind).items() if item[0] not in formulas]
        values = {key: value for key, value in values.items() if (key, value) not in omitted}
    # A schema of the user's own is there so that planning needn't import their class.
    if not schema_name or (not ours and is_built_in(schema_name)):
        try:
            kind, modules = (
                (pkgutil.resolve_name(target), {}) if ours else once(import_afresh, target)
            )
            values |= read_words(kind, values, f"{group}.")
            texts += bare_names(kind, values)
            numbers = evaluate_arguments(kind, values, f"{group}.", d)
            formulas |= {key: values[key] for key in numbers}
            values |= numbers
            check_arguments(kind, values, f"{group}.")
            option = instantiate(values, kind)
        except InputError:
            raise
        except (Exception, SystemExit) as error:  # it may need what only the jobs have
            once(
                log.warning,
                f"{target} can't be made here, so its keys are not checked: {error!r}",
            )
    reads = group == "target" or isinstance(schema, File)
    files = _digests(group, getattr(schema, "files", []) if reads else [])
    digests = [version(target.rpartition(".")[0], modules)] if modules else []
    code = {}
    named = option.named_code() if isinstance(option, Trainer) else {}
    for key, name in named.items():
        code[name], used = once(_import_named, key, name)
        modules = modules | used
        texts += bare_names(code[name], values.get(f"{key.partition('.')[2]}_args", {}))
        digests += [version(name.rpartition(".")[0], used)] if used else []
    digests += [digest[:12] for digest in files.values()]
    config = {"_target_": target} | values | formulas
    config |= {SOURCE_KEY: "+".join(digests)} if digests else {}
    numbers = {f"{group}.{key}": values[key] for key in formulas}
    config = as_json(config, f"the {group} option") | {"_target_": target}
    return Component(option, schema, config, files, modules, numbers, code, bool(texts))


def is_library(name: str) -> bool:
    """Whether it names torch's code or ours, which is no part of a cell's ID."""
    return name.startswith("torch.") or is_built_in(name)


def _import_named(key: str, name: str) -> tuple[Any, Modules]:
    modules: Modules = {}
    if name.startswith("__main__."):
        raise InputError(f"{key}={name} is in a script or notebook.\nMove it to a module.")
    if is_library(name):
        found = _import(key, name)
    else:
        require_module(key, name)
        try:
            found, modules = import_afresh(name)
        except (Exception, SystemExit) as error:
            reason = one_line(error)
            raise InputError(f"{key}={name} can't be imported: {reason}.\nCorrect it.") from None
    if not callable(found) or (hasattr(type(found), "state_dict") and key != "trainer.loss"):
        raise InputError(
            f"{key}={name} is a {type(found).__name__} object.\n"
            "Name a class or function, so that each cell makes its own."
        )
    return found, modules


def _digests(group: str, paths: Sequence[str]) -> dict[str, str]:
    try:
        return {path: file_digest(path) for path in paths}
    except OSError as error:
        raise InputError(
            f"the {group}'s file {error.filename} can't be read: {error.strerror}.\nCheck the path."
        ) from None


def _import(key: str, name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{key}={name} can't be imported: {error}.\nCheck the name.") from None
