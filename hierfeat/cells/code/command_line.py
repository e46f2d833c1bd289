"""Keep hierfeat's own command line from a user's module, and see whether the module asks for it."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# A strict parser stops at the unknown option, before a script's main part can run.
_WORDS = ("hierfeat", "--imported-by-hierfeat")


class _Arguments(list[str]):
    def __init__(self) -> None:
        super().__init__(_WORDS)
        self.readers: set[str] = set()

    def _note(self) -> None:
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        importing = (f.f_globals.get("__name__") for f in frames if f.f_code.co_name == "<module>")
        self.readers.add(next(importing, None) or "")

    def __getitem__(self, index: Any) -> Any:
        if index != 0:  # the program's name is no setting
            self._note()
        return super().__getitem__(index)

    def __iter__(self) -> Iterator[str]:
        self._note()
        return super().__iter__()

    def __contains__(self, word: object) -> bool:
        self._note()
        return super().__contains__(word)


@contextmanager
def no_command_line() -> Iterator[set[str]]:
    """Yield a set that gains the name of each module that reads sys.argv as it is imported."""
    ours, sys.argv = sys.argv, (theirs := _Arguments())
    try:
        yield theirs.readers
    finally:
        sys.argv = ours
