"""What the commands' argument parsers share."""

import argparse
import io
import sys
from collections.abc import Sequence
from typing import NoReturn

from hierfeat.cells.options.arithmetic import split_arguments
from hierfeat.errors import InputError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}.\n`{self.prog} --help` lists the options.")


def add_page_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of every command that draws."""
    add = parser.add_argument
    add("--width", type=float, metavar="INCHES", help="of the figures, such as 3.25 for a column")
    add("--label", action="append", default=[], metavar="OLD=NEW", help="rename a group or metric")
    add("--style", metavar="FILE.mplstyle", help="a matplotlib style: a file, or a style's name")


def pairs(option: str, words: Sequence[str]) -> dict[str, str]:
    found = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not equals or name in found:
            raise InputError(f"{option} {word} can't be used.\nGive COLUMN=VALUE, once a column.")
        found[name] = value
    return found


def wanted_values(option: str, words: Sequence[str]) -> dict[str, list[str]]:
    """Read COLUMN=V1,V2 arguments. Commas inside brackets belong to a value."""
    return {name: split_arguments(text) for name, text in pairs(option, words).items()}


def write_utf8() -> None:
    """Results are files for other programs, so their encoding doesn't follow the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
