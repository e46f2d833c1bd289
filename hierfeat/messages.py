"""Messages for the user go to the `hierfeat` logger. Commands show them on standard error."""

import logging
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from hierfeat.environment import hide

OnNote = Callable[[str], None]

NOTE = 25  # a level between progress and warnings: something that the reader should know

log = logging.getLogger("hierfeat")
log.addHandler(logging.NullHandler())


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        text = hide(record.getMessage())
        if record.levelno >= logging.ERROR:
            text = "error: " + text.replace("\n", "\n       ")
        elif record.levelno >= NOTE:
            text = ("note: " if record.levelno == NOTE else "warning: ") + text
            text = "".join(x if x.isprintable() else " " for x in text)
            if sys.stderr.isatty():
                breaks: Any = {"break_long_words": False, "break_on_hyphens": False}
                text = textwrap.fill(text, 100, subsequent_indent="  ", **breaks)
        print(text, file=sys.stderr, flush=True)


_HANDLER = _StandardError()


def note(message: object) -> None:
    log.log(NOTE, message)


@contextmanager
def showing_messages() -> Iterator[None]:
    """Print the messages for a while, and then leave logging as it was."""
    before = log.handlers, log.level, log.propagate
    log.handlers, log.propagate = list({*log.handlers, _HANDLER}), False
    log.setLevel(log.level or logging.INFO)
    try:
        yield
    finally:
        log.handlers, level, log.propagate = before
        log.setLevel(level)
