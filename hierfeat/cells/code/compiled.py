"""Read compiled code: the names that it uses, its source, and a form that has no place in it."""

import ast
import contextlib
import dis
import importlib.util
import inspect
import textwrap
from collections.abc import Iterator
from types import CodeType
from typing import Any

_FIELDS = (
    *("argcount", "posonlyargcount", "kwonlyargcount", "nlocals", "stacksize", "code", "consts"),
    *("names", "varnames", "freevars", "cellvars", "name", "exceptiontable"),
)
_NO_COLUMNS, _NO_LINE = 13, 15  # kinds of entry, from CPython's Objects/locations.md
_KINDS = 0xFFF & ~inspect.CO_NESTED  # the flags that say how it is called


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def global_names(code: CodeType) -> set[str]:
    """LOAD_NAME is how the body of a class reads a global."""
    steps = (step for part in nested(code) for step in dis.get_instructions(part))
    return {s.argval for s in steps if s.opname.endswith(("_GLOBAL", "_GLOBALS", "LOAD_NAME"))}


def texts(code: CodeType) -> list[str]:
    return [item for part in nested(code) for item in part.co_consts if isinstance(item, str)]


def imports(code: CodeType, package: str | None) -> Iterator[str]:
    """What its import statements name. After `from a import b`, a.b may not be a module."""
    for part in nested(code):
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        for level, items, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                with contextlib.suppress(ImportError):
                    yield (
                        name := importlib.util.resolve_name(
                            "." * level.argval + step.argval, package
                        )
                    )
                    yield from (f"{name}.{item}" for item in items.argval or ())


def source_of(code: CodeType) -> str:
    """Its text, or nothing. A lambda's has no more of its line, which may hold the sweep's keys."""
    try:
        if code.co_name != "<lambda>":
            return textwrap.dedent(inspect.getsource(code))
        text = "".join(inspect.findsource(code)[0])
        spots = [(line, at) for line, _, at, end in code.co_positions() if line and at and end]
        found = [
            node
            for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno
            if (node.lineno, node.col_offset) <= min(spots)
            if max(spots) <= (node.end_lineno, node.end_col_offset)
        ]
        return f"{ast.get_source_segment(text, found[-1])}\n"
    except Exception:  # the file may be gone or edited, and the text is only for people to read
        return ""


def behaviour(code: CodeType) -> dict[str, Any]:
    """The arguments of `CodeType.replace` that decide what it computes."""
    fields = {f"co_{name}": getattr(code, f"co_{name}") for name in _FIELDS}
    # Equal tuples are one object or several, depending on what else was compiled with them.
    fields = {key: (*x,) if isinstance(x, tuple) else x for key, x in fields.items()}
    return fields | {"co_flags": code.co_flags & _KINDS}


def place(code: CodeType, filename: str, first_line: int) -> dict[str, Any]:
    """The other arguments, for a file that starts at `first_line`. Columns are left out."""
    table, previous = bytearray(), code.co_firstlineno
    for line, *_ in code.co_positions():
        table.append(0x80 | (_NO_LINE if line is None else _NO_COLUMNS) << 3)
        if line is not None:
            line = max(line, first_line)
            step, previous = 2 * abs(line - previous) + (line < previous), line
            while step >= 64:
                table.append(64 | step & 63)
                step >>= 6
            table.append(step)
    return {
        "co_filename": filename,
        "co_qualname": code.co_qualname,
        "co_firstlineno": code.co_firstlineno - first_line + 1,
        "co_linetable": bytes(table),
    }
