"""How an option declares its keys, and how the rest of hierfeat asks about options."""

from hierfeat.cells.options.catalogue import Look, Metric
from hierfeat.cells.options.keys import Option, setting
from hierfeat.cells.options.rules import (
    AUTO,
    BOOLEAN,
    DOTTED,
    FORMULA,
    FRACTION,
    INFINITE,
    LINE,
    NON_NEGATIVE,
    NULL,
    NUMBER,
    NUMBERS,
    POSITIVE,
    TABLE,
    TEXT,
    Rule,
    one_of,
    whole,
)

__all__ = [
    "AUTO",
    "BOOLEAN",
    "DOTTED",
    "FORMULA",
    "FRACTION",
    "INFINITE",
    "LINE",
    "NON_NEGATIVE",
    "NULL",
    "NUMBER",
    "NUMBERS",
    "POSITIVE",
    "TABLE",
    "TEXT",
    "Look",
    "Metric",
    "Option",
    "Rule",
    "one_of",
    "setting",
    "whole",
]
