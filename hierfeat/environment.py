"""Tell the environment's secrets from its settings, and keep the secrets out of files.

A secret is written as a mark, such as <env:HF_TOKEN>, and read again from the environment where
it is used. Stores hold these marks, so their form must stay.
"""

import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from typing import Any
from urllib.parse import quote

from hierfeat.errors import InputError

SHORTEST = 6  # anything shorter would be found in ordinary text
MARK = re.compile(r"<env:(\w+)(:\w+)*>")

_SECRET_NAME = re.compile(
    r"PASSWORD|PASSWD|PASSPHRASE|WEBHOOK|(API|ACCESS|AUTH|PRIVATE|SECRET)_?(KEY|TOKEN|SECRET)"
)
_LIKELY_NAME = re.compile(r"(SECRET|TOKEN|CREDENTIALS?|(^|_)(AUTH|PASS|PAT|COOKIE|PWD))[_\d]*$")
_POSSIBLE_NAME = re.compile(r"(^|_)(KEY|SECRET|TOKEN|AUTH)S?(_|\d|$)")
_SETTING_NAME = re.compile(r"_(FILE|PATH|DIR|NAME|(?<!KEY_)ID|SHA|HASH|COMMIT|REVISION|VERSION)$")
_SECRET_VALUE = re.compile(r"(sk-|hf_|gh[opsu]_|github_pat_|glpat-|xox[abp]-|AKIA|eyJ)[\w.-]{16,}")
_SETTING_VALUE = re.compile(r"[\d.e+-]{1,11}|-?\d*\.\d+(e.\d+)?|[<\[]\S*[>\]]")  # 0.5, <eos>
_WORD = re.compile(r"[A-Za-z_]{1,11}")
_RANDOM = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{20}")
# The rest of such a value, such as a database's name, is a setting.
_PARTS = {
    "password": re.compile(r"://[^/:@\s]*:([^/\s]+)@"),
    "query": re.compile(r"(?i)(?:token|api_?key|\bkey|password|secret|sig(?:nature)?)=([^&;\s]+)"),
    "header": re.compile(r"\b(?:Bearer|Basic) (\S{12,})"),
}
_MACHINE = re.compile(
    r"(SLURM|PBS|LSB|CUDA|OMP|MKL|OPENBLAS|HIERFEAT|XDG|LC|SSH)_.*|PYTHON.*"
    r"|HOME|USER|PATH|PWD|TMPDIR|TMP|TEMP|HOSTNAME|SHELL|TERM|LANG|DISPLAY|_"
)
# Code that sets a variable may give it a new port or name each time, which is no setting.
_SET_BY_CODE = re.compile(
    r"""environ\[["'](\w+)["']\]\s*=[^=]|environ\.setdefault\(\s*["'](\w+)["'],\s*[^"'\s]"""
)
_INHERITED = dict(os.environ)

# All that this process has seen, as a module may set or remove a variable while it is imported.
_marks: dict[str, str] = {}
_values: dict[str, str] = {}


def _mark_of(name: str, value: str) -> str | None:
    """What stands for a variable's whole value, or None for a setting.

    Where it may be either, the mark has a digest, so that another value still makes other cells.
    """
    upper, unsure = name.upper(), f"{name}:{_digest(value)}"
    if _SETTING_NAME.search(upper) or _SETTING_VALUE.fullmatch(value) or os.path.exists(value):
        return None
    if _SECRET_NAME.search(upper):
        return name
    if _LIKELY_NAME.search(upper):
        return unsure if _WORD.fullmatch(value) else name
    if not re.fullmatch(r"\w[\w+/=.-]{11,}", value):
        return None
    is_random = _RANDOM.search(value)
    if _SECRET_VALUE.fullmatch(value):  # hf_ may as well start the name of a model
        return name if is_random else unsure
    is_key = _POSSIBLE_NAME.search(upper) and re.search(r"\d", value)  # a service's, or a cache's
    return unsure if is_random or is_key else None


@cache
def _secrets_in(name: str, value: str) -> dict[str, str]:
    """Map each secret in a variable, in each of its spellings, to its mark."""
    found = {value: mark} if (mark := _mark_of(name, value)) else {}
    for kind, pattern in _PARTS.items():
        for index, part in enumerate(pattern.findall(value)):
            found.setdefault(part, f"{name}:{kind}{index or ''}")
    found = {secret: mark for secret, mark in found.items() if len(secret) >= SHORTEST}
    for secret, mark in list(found.items()):
        found.setdefault(secret.strip() or secret, f"{mark}:stripped")
        found.setdefault(quote(os.fsencode(secret), safe=""), f"{mark}:quoted")
        found.setdefault(repr(secret)[1:-1], f"{mark}:escaped")
    return {secret: f"<env:{mark}>" for secret, mark in found.items()}


def _digest(value: str) -> str:
    return hashlib.sha256(os.fsencode(value)).hexdigest()[:12]


def secrets() -> dict[str, str]:
    """Look at the environment, and return the mark of every secret that has been in it."""
    found = [pair for variable in os.environ.items() for pair in _secrets_in(*variable).items()]
    # Where several variables hold a secret, the plainest mark comes last, and stays.
    for secret, mark in sorted(found, key=lambda pair: (pair[1].count(":"), pair), reverse=True):
        _marks[secret], _values[mark] = mark, secret
    return _marks


def hider() -> Callable[[str], str]:
    """Return a function that puts marks in a text, for the secrets that are known now."""
    if not (known := tuple(secrets())):
        return str
    return partial(_pattern(known).sub, lambda found: _marks.get(found[0], found[0]))


@lru_cache(maxsize=1)
def _pattern(known: tuple[str, ...]) -> re.Pattern[str]:
    longest_first = sorted(known, key=len, reverse=True)
    return re.compile("|".join([MARK.pattern, *map(re.escape, longest_first)]))


def hide(value: Any) -> Any:
    """Return a text, or the lists and dicts that hold some, with a mark for each secret."""
    return _each_text(value, hider())


def reveal(value: Any) -> Any:
    """Undo `hide`, with this process's secrets."""
    return _each_text(value, partial(MARK.sub, _value))


def _value(mark: re.Match[str]) -> str:
    secrets()
    plain = re.sub(":(stripped|quoted|escaped)>", ">", mark[0])  # a new one may need no quoting
    if (value := _values.get(mark[0], _values.get(plain))) is None:
        raise InputError(
            f"{mark[0]} is not in the environment.\nSet {mark[1]} as it was for the sweep."
        )
    return value


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if type(value) is str else value


def secret_variable(content: bytes) -> str | None:
    """The name of a variable whose secret is in these bytes."""
    marks = (mark for secret, mark in secrets().items() if os.fsencode(secret) in content)
    return next((re.split("[:>]", mark)[1] for mark in marks), None)


def hide_in_output() -> None:
    """Hide secrets in what this process prints from now on, as that goes to a log."""
    for stream in (sys.stdout, sys.stderr):
        vars(stream)["write"] = partial(_write_hidden, stream.write)


def _write_hidden(write: Callable[[str], int], text: str) -> int:
    write(hide(text) if len(text) >= SHORTEST else text)
    return len(text)


def settings_read_by(code: Iterable[str]) -> list[str]:
    """A digest of each variable that is set, and named in code that reads the environment.

    Secrets don't count, nor do the variables that only describe the machine.
    """
    text = "\n".join(code)
    if not re.search(r"\b(environ|getenv|expandvars)\b", text):
        return []
    own = {assigned or default for assigned, default in _SET_BY_CODE.findall(text)}
    names = sorted(set(re.findall(r"""(?:["']|\$\{?)(\w+)""", text)))
    found = {name: (_INHERITED if name in own else os.environ).get(name) for name in names}
    values = {k: hide(x) for k, x in found.items() if x is not None and not _MACHINE.fullmatch(k)}
    settings = {k: x for k, x in values.items() if not re.fullmatch(r"<env:\w+>", x)}
    return [f"${name} {_digest(value)}" for name, value in settings.items()]


secrets()
