"""Keep records that loaded different versions of one of the user's files out of one table.

It also says when the records' code or files are no longer the present ones.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from hierfeat.errors import StoreError
from hierfeat.store.loaded import LOADED, UNSURE, current_digest, listed_files
from hierfeat.store.origins import edited_files
from hierfeat.store.records import OnDamage, Record, Store
from hierfeat.store.version_index import FILE, code_versions


@dataclass
class Sources:
    """The versions of the user's code and files that some records came from, each once."""

    code: dict[Any, None] = field(default_factory=dict)  # the versions that a cell ran together
    files: dict[Any, None] = field(default_factory=dict)  # name, path and digest

    def add(self, record: Record) -> Record:
        if versions := tuple(version for _, version in code_versions(record.config)):
            self.code[versions] = None
        for name, digest in listed_files(record.provenance).items():
            self.files[name, _path(record, name), digest] = None
        return record

    def to_json(self) -> list[Any]:
        return [list(self.code), list(self.files)]


def sources_of(records: Iterable[Record]) -> list[Any]:
    sources = Sources()
    for record in records:
        sources.add(record)
    return sources.to_json()


def tell_changes(stores: Sequence[Store], sources: Sequence[Any], on_damage: OnDamage) -> None:
    """Say which of these sources, from `Sources.to_json`, have changed since their cells ran."""
    code, files = sources
    texts = []
    for versions in code:
        if edited := next(filter(None, (edited_files(x, versions) for x in stores)), None):
            names = " and ".join(f"{name} (version {digest})" for name, digest in versions)
            texts.append(
                f"cells of {names} are from the old code: {edited[0]} has been edited since. "
                "A sweep runs the new code, or keeps them with --same-code. "
                "`hierfeat forget` removes them."
            )
    for name, path, digest in files:
        present = current_digest(path, stores[0].path)
        if present and _filed(stores, name, present) != _filed(stores, name, digest):
            texts.append(
                f"{path} has changed since these cells loaded it, so they are stale. "
                "Their sweep will run them again."
            )
    for text in dict.fromkeys(texts):
        on_damage(StoreError(text))


def _path(record: Record, name: str) -> str:
    return os.path.normpath(os.path.join(record.provenance[LOADED]["folder"], name))


def _filed(stores: Sequence[Store], name: str, digest: str) -> str:
    found = (store.version_index.same_as(FILE + name, digest) for store in stores)
    return next((other for other in found if other != digest), digest)


class Unmixed:
    """The records of some stores. A cell that is in two of them comes from the first.

    Where one version of some code loaded several versions of a file, it gives only the records
    of the file as it is now, or else as the newest record loaded it.
    """

    def __init__(self, stores: Sequence[Store], on_damage: OnDamage) -> None:
        self.stores, self.on_damage = stores, on_damage
        self.sources = Sources()  # of the records given so far

    def __iter__(self) -> Iterator[Record]:
        seen, listing = set(), []
        for record in (x for store in self.stores for x in store.records(self.on_damage)):
            if record.id not in seen:
                seen.add(record.id)
                if LOADED in record.provenance:
                    listing.append(record)
                else:
                    yield self.sources.add(record)
        yield from map(self.sources.add, self._agreeing(listing))

    def all(self) -> list[Record]:
        """Return the records, and tell of those that are stale."""
        records = list(self)
        tell_changes(self.stores, self.sources.to_json(), self.on_damage)
        return records

    def _agreeing(self, records: Sequence[Record]) -> Iterator[Record]:
        users: dict[tuple[object, str], list[tuple[Record, str]]] = {}
        for record in sorted(records, key=lambda record: record.finished):
            code = tuple(code_versions(record.config))
            for name, digest in listed_files(record.provenance).items():
                filed = _filed(self.stores, name, digest)
                users.setdefault((code, name), []).append((record, filed))
        stale: dict[str, set[str]] = {}
        for (_, name), pairs in users.items():
            path = _path(pairs[-1][0], name)
            digests = [digest for _, digest in pairs if digest != UNSURE]
            present = _filed(self.stores, name, current_digest(path, self.stores[0].path) or "")
            chosen = present if present in digests or not digests else digests[-1]
            stale.setdefault(path, set()).update(x.id for x, digest in pairs if digest != chosen)
        for path, ids in stale.items():
            if ids:
                self.on_damage(
                    StoreError(
                        f"stale cells left out, as they loaded another version of {path}: "
                        f"{len(ids)}. Their sweep will run them again."
                    )
                )
        left_out = set().union(*stale.values())
        return (record for record in records if record.id not in left_out)
