"""The errors that users are meant to read. The command line prints them without a traceback."""


class InputError(ValueError):
    """A setting, file or command that can't be used. The message names the cause and the cure."""


class TrainingError(RuntimeError):
    """A run that couldn't be finished, and so has no result."""


class DivergenceError(TrainingError):
    """A run that blew up. That is a result: a sweep records it as not reaching any threshold."""


class StoreError(OSError):
    """A file in the store that couldn't be written or read. The message names it."""


def one_line(error: BaseException) -> str:
    """An error of a user's code, with its type, for a message of ours."""
    return " ".join(f"{type(error).__name__}: {error}".split())
