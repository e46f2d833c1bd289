"""Work that is the same for every test, done once. Both pytest's processes and warm.py use it."""

import importlib.util
import os
import py_compile
from functools import cache
from pathlib import Path

from hierfeat.cells.config import composer
from hierfeat.sweeps.backends import snapshot


def compose_once():
    """Hydra takes a tenth of a second over each choice of options, and ours never change."""
    compose = composer.compose
    remembered = cache(lambda name, words, **options: compose(name, list(words), **options))

    def once(name, overrides, **options):
        if "hydra.searchpath=[]" not in overrides:  # a test may edit the files in its own folders
            return compose(name, overrides, **options)
        return remembered(name, tuple(overrides), **options)

    composer.compose = once


def _bytecode(source):
    """Python checks this kind against the source's content, so it suits any copy of the file."""
    path = Path(importlib.util.cache_from_source(source))
    digest = importlib.util.source_hash(source.read_bytes())
    if not path.exists() or path.read_bytes()[8:16] != digest:
        py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH)
    return path


def compile_once():
    """Each store has its own copy of hierfeat, which its jobs would otherwise compile again."""
    compiled = {}
    for folder, _, names in os.walk(snapshot.PACKAGE, followlinks=True):
        for path in (_bytecode(Path(folder, name)) for name in names if name.endswith(".py")):
            if path.is_relative_to(snapshot.PACKAGE) and path.exists():  # see PYTHONPYCACHEPREFIX
                compiled[path.relative_to(snapshot.PACKAGE.parent)] = path.read_bytes()
    write = snapshot._write
    snapshot._write = lambda copy, files: write(copy, files | compiled)
