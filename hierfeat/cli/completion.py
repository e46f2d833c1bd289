"""`hierfeat completion`: Tab completion for bash and zsh."""

import contextlib
import importlib
import io
import os
import re
from collections.abc import Iterable, Sequence

from hierfeat.cli.arguments import Parser
from hierfeat.cli.keys import general_keys, option_keys, options_by_group
from hierfeat.cli.main import COMMANDS
from hierfeat.measuring.keys import is_chosen
from hierfeat.sweeps.planning.request import named_sweeps

SCRIPT = """if [ -n "${ZSH_VERSION-}" ]; then
    autoload -U +X compinit bashcompinit && compinit && bashcompinit
fi
complete -o default -o nospace -C 'hierfeat completion --line' hierfeat"""


def main(argv: list[str]) -> int:
    if argv[:1] != ["--line"]:
        description = 'Put `eval "$(hierfeat completion)"` in your ~/.bashrc or ~/.zshrc.'
        Parser(prog="hierfeat completion", description=description).parse_args(argv)
        print(SCRIPT)
        return 0
    line = os.environ.get("COMP_LINE", "")[: int(os.environ.get("COMP_POINT", 10**6))]
    _, *words, last = re.split(r"\s+", line.lstrip() if " " in line.lstrip() else "hierfeat ")
    # bash replaces only what follows an equals sign, and zsh the whole word.
    start = last.find("=") + 1 if argv[2:3] != [last] and len(argv) > 2 else 0
    for word in sorted(set(_candidates(words, last))):
        if word.startswith(last):
            print(word[start:] + ("" if "=" in word else " "))
    return 0


def _candidates(words: Sequence[str], last: str) -> Iterable[str]:
    """Return what may follow `words`. Where there is nothing, the shell offers files."""
    if not words:
        return COMMANDS
    if last.startswith("-") and words[0] in COMMANDS:
        with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
            importlib.import_module(f"hierfeat.cli.{words[0]}").main(["--help"])
        return re.findall(r"--[a-z][a-z-]+", text.getvalue())
    if words[0] not in ("measure", "run", "sweep", "inspect", "figures"):
        return []
    groups = options_by_group()
    if "=" in last:
        typed = last[: max(last.rfind("="), last.rfind(",")) + 1]
        return [typed + name for name in groups.get(last.partition("=")[0], [])]
    keys = [*general_keys(), *groups]
    if (group := last.partition(".")[0]) in groups:
        keys += [key for name in groups[group] for key in option_keys(group, name)]
    if words[0] == "measure":
        keys = [key for key in keys if not is_chosen(key)]
    names = named_sweeps() if list(words) in (["sweep"], ["measure"]) else {}
    return [*(f"{key}=" for key in keys), *names]
