"""Plan the cells of a user's function: check it, and its arguments against its signature."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hierfeat.errors import InputError
from hierfeat.experiments.checks import Once, as_json, require_module
from hierfeat.options import TABLE, whole
from hierfeat.options.arithmetic import evaluate_count
from hierfeat.options.formulas import mentions_d
from hierfeat.options.rules import NUMBER, is_number
from hierfeat.options.signatures import (
    check_arguments,
    evaluate_arguments,
    parameters_of,
    plain_defaults,
)
from hierfeat.records.cell import SOURCE_KEY, Cell
from hierfeat.records.code import Modules, import_afresh, version

AXES = ("d", "n", "seed")
SUPPLIED = (*AXES, "device", "checkpoint_path")  # passed to a function that names them


_D, _SEED = whole(), whole(0, 2**63 - 1)


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    call: Callable[..., Any]
    modules: Modules

    @classmethod
    def find(cls, name: Any) -> "Function":
        cure = "Write it as in function=my_module.run, for `def run` in my_module.py."
        if not (isinstance(name, str) and re.fullmatch(r"\w+(\.\w+)+", name)):
            raise InputError(f"function={name} is not MODULE.NAME.\n{cure}")
        require_module("function", name)
        try:
            call, modules = import_afresh(name)
        except (Exception, SystemExit) as error:
            reason = " ".join(f"{type(error).__name__}: {error}".split())
            raise InputError(f"function={name} can't be imported: {reason}.\n{cure}") from None
        if not callable(call):
            raise InputError(f"function={name} is not a function.\n{cure}")
        return cls(name, call, modules)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The signature's defaults, as far as a record can hold them."""
        return plain_defaults(self.call)

    @cached_property
    def config(self) -> dict[str, str]:
        return {
            "_target_": self.name,
            SOURCE_KEY: version(self.name.rpartition(".")[0], self.modules),
        }

    @cached_property
    def keys(self) -> list[str]:
        named = (
            p.name
            for p in parameters_of(self.call).values()
            if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        )
        return [name for name in named if name not in SUPPLIED]

    def takes(self, name: str) -> bool:
        """Whether `args.NAME` applies to it."""
        if name in SUPPLIED:
            raise InputError(
                f"args.{name} is passed by hierfeat.\nGive d, n, seed and device without `args.`."
            )
        return name in self.keys or any(
            p.kind is p.VAR_KEYWORD for p in parameters_of(self.call).values()
        )

    def arguments(
        self, given: Mapping[str, Any], d: int
    ) -> tuple[dict[str, Any], dict[str, float]]:
        """Return the arguments with their defaults, and the values of those that are formulas."""
        parameters = parameters_of(self.call)
        args = {key: value for key, value in self.defaults.items() if key not in SUPPLIED} | dict(
            given
        )
        numbers = evaluate_arguments(self.call, given, "args.", d)
        formulas = {
            key: "".join(args[key].split()).replace("^", "**")
            for key in numbers
            if mentions_d(args[key])
        }
        args |= numbers
        unknown = {key: parameters[key].default for key in SUPPLIED if key in parameters}
        check_arguments(self.call, args | unknown, "args.")
        for key in args.keys() & parameters.keys():
            # Such as `lr: 0.1,0.2` in a file, which the function would take for text.
            if is_number(parameters[key].default) and re.fullmatch(
                r"[\d., e-]+,[\d., e-]+", str(args[key])
            ):
                NUMBER.check(f"args.{key}", args[key])
        for key in args.keys() & parameters.keys():  # so that 1e3 and 1000 are one cell
            annotation = parameters[key].annotation
            kind = annotation if annotation in (int, float) else type(parameters[key].default)
            if kind in (int, float) and is_number(args[key]) and kind(args[key]) == args[key]:
                args[key] = kind(args[key])
        return as_json(args | formulas, "args"), {f"args.{key}": args[key] for key in formulas}


def make_cell(top: dict[str, Any], keep: list[str], once: Once) -> Cell:
    function = once(Function.find, str(top["function"]))
    d, seed = _D.check("d", top["d"]), _SEED.check("seed", top["seed"])
    args, values = once(function.arguments, TABLE.check("args", top.get("args", {})), d)
    config = {"d": d, "n": evaluate_count("n", top["n"], d), "seed": seed, "args": args}
    config |= {"function": function.config, "choices": {"function": function.name}}
    return Cell(config, modules=function.modules, values=values, keep=keep)
