"""The errors that users are meant to read. The command line prints them without a traceback."""


class InputError(ValueError):
    """A setting, file or command that can't be used. The message names the cause and the cure."""


class TrainingError(RuntimeError):
    """A run that diverged or didn't converge, and so has no result."""


class StoreError(OSError):
    """A file in the store that couldn't be written or read. The message names it."""
