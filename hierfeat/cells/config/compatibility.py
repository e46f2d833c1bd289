"""What Hydra 1.3 needs to run on Python 3.14."""

import argparse
from contextlib import AbstractContextManager
from unittest import mock


def unchecked_help() -> AbstractContextManager[object]:
    """Let Hydra build its parser. One help is no string, which argparse refuses from 3.14 on."""
    return mock.patch.object(argparse.ArgumentParser, "_check_help", lambda *_: None, create=True)
