"""Plan the cells of a user's function: check it, and its arguments against its signature."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hierfeat.cells.cell import REVISION, SOURCE_KEY, Cell
from hierfeat.cells.code.importing import PARSER_CURE, import_as_a_worker
from hierfeat.cells.code.modules import Modules, sources
from hierfeat.cells.experiments.calling import SUPPLIED, Caller
from hierfeat.cells.experiments.checks import Once, as_json, require_module
from hierfeat.cells.host.gpus import can_use_gpu
from hierfeat.cells.options import DOTTED, TABLE, whole
from hierfeat.cells.options.arithmetic import evaluate_count
from hierfeat.cells.options.formulas import mentions_d
from hierfeat.cells.options.rules import NUMBER, is_number
from hierfeat.cells.options.signatures import (
    bare_names,
    check_arguments,
    evaluate_arguments,
    parameters_of,
    read_words,
)
from hierfeat.errors import InputError
from hierfeat.messages import log, note

_D, _SEED = whole(), whole(0, 2**63 - 1)


@dataclass(frozen=True, eq=False)
class Function(Caller):
    name: str
    modules: Modules
    version: str
    parsers: list[str]  # those of its modules that read the command line at import

    @classmethod
    def find(cls, name: Any, key: str = "function") -> "Function":
        """`key` is the one that names it."""
        cure = f"Write it as in {key}=my_module.run, for `def run` in my_module.py."
        if not DOTTED.accepts(name):
            raise InputError(f"{key}={name} is not MODULE.NAME.\n{cure}")
        require_module(key, name)
        call, modules, version, parsers = import_as_a_worker(name, f"{key}={name}", cure)
        if not callable(call):
            raise InputError(f"{key}={name} is not a function.\n{cure}")
        try:
            parameters_of(call)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"the parameters of {key}={name} can't be read: {error}.\n"
                "Call it from a `def` that takes d, n and seed."
            ) from None
        return cls(call, name, modules, version, parsers)

    @cached_property
    def config(self) -> dict[str, str]:
        return {"_target_": self.name, SOURCE_KEY: self.version}

    @cached_property
    def cpu_only(self) -> bool:
        return not can_use_gpu(sources(self.modules), "device" in self.named)

    @cached_property
    def keys(self) -> list[str]:
        return [name for name in self.named if name not in SUPPLIED]

    def takes(self, name: str) -> bool:
        """Whether `args.NAME` applies to it."""
        if name in SUPPLIED:
            raise InputError(
                f"args.{name} is passed by hierfeat.\nGive d, n, seed and device without `args.`."
            )
        return name in self.keys or self.takes_any

    def check_cells(self, cells: Sequence[Cell], given: Collection[str]) -> None:
        """Refuse cells whose d or n differ unknown to the function. `given` are the set keys."""
        for module in self.parsers:
            log.warning(f"{module} reads the command line at import, and gets none. {PARSER_CURE}")
        tables = (cell.config["args"] for cell in cells)
        for key, text in sorted({(k, x[k]) for x in tables for k in bare_names(self.call, x)}):
            note(f"args.{key}={text} is passed as text. For the number, write 1*{text}.")
        for axis in self.unnamed_axes if not self.reads_unnamed_axes else ():
            if axis != "seed" and len({cell.config[axis] for cell in cells}) > 1:
                log.warning(f"{axis} is swept, but {self.name} never reads its ** parameter.")
        for axis in (axis for axis in ("n", "d") if axis in given and axis not in self.supplied):
            # It may reach the function through an argument, as in args.width=4*d or args.size=${n}.
            alone = [cell for cell in cells if axis == "n" or not _has_formulas(cell)]
            seen: dict[str, int] = {}
            cause = f"reaches no parameter of {self.name}({', '.join(self.named)})"
            cure = f"Name a parameter {axis}, or pass it on, as in 'args.NAME=${{{axis}}}'."
            for cell in alone:
                value = cell.config[axis]
                if seen.setdefault(repr(sorted(cell.config["args"].items())), value) != value:
                    raise InputError(f"{axis} is swept, but {cause}.\n{cure}")
            if any(cell.config[axis] not in cell.config["args"].values() for cell in alone):
                log.warning(f"{axis} {cause}. {cure}")

    def revision(self, args: Mapping[str, Any]) -> int:
        """In how many ways an earlier release passed other values than these."""
        withheld = any(item in args.items() for item in self.unsure_defaults.items())
        return self.reads_unnamed_axes + withheld + bool(bare_names(self.call, args))

    def arguments(
        self, given: Mapping[str, Any], d: int
    ) -> tuple[dict[str, Any], dict[str, float]]:
        """Return the arguments with their defaults, and the values of those that are formulas."""
        parameters = parameters_of(self.call)
        given = {**given, **read_words(self.call, given, "args.")}
        args = {key: value for key, value in self.defaults.items() if key not in SUPPLIED} | given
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


def _has_formulas(cell: Cell) -> bool:
    return any(key.startswith("args.") for key in cell.values)


def make_cell(top: dict[str, Any], keep: list[str], once: Once) -> Cell:
    function = once(Function.find, str(top["function"]), "function")
    d, seed = _D.check("d", top["d"]), _SEED.check("seed", top["seed"])
    args, values = once(function.arguments, TABLE.check("args", top.get("args", {})), d)
    config = {"d": d, "n": evaluate_count("n", top["n"], d), "seed": seed, "args": args}
    config |= {"function": function.config, "choices": {"function": function.name}}
    if revision := function.revision(args):
        config[REVISION] = revision
    return Cell(
        config, modules=function.modules, values=values, keep=keep, cpu_only=function.cpu_only
    )
