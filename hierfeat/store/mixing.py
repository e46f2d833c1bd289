"""Keep records that loaded different versions of one of the user's files out of one table."""

import os
from collections.abc import Iterable, Iterator, Sequence

from hierfeat.errors import StoreError
from hierfeat.store.loaded import LOADED, UNSURE, current_digest, listed_files
from hierfeat.store.records import OnDamage, Record, Store
from hierfeat.store.version_index import FILE, code_versions


class Unmixed:
    """The records of some stores. A cell that is in two of them comes from the first.

    Where one version of some code loaded several versions of a file, it gives only the records
    of the file as it is now, or else as the newest record loaded it.
    """

    def __init__(self, stores: Sequence[Store], on_damage: OnDamage) -> None:
        self.stores, self.on_damage = stores, on_damage
        self.files: list[tuple[str, str, str]] = []  # what those loaded: name, path and digest

    def __iter__(self) -> Iterator[Record]:
        seen, listing = set(), []
        for record in (x for store in self.stores for x in store.records(self.on_damage)):
            if record.id not in seen:
                seen.add(record.id)
                if LOADED in record.provenance:
                    listing.append(record)
                else:
                    yield record
        yield from self._agreeing(listing)

    def all(self) -> list[Record]:
        """Return the records, and tell of those that are stale."""
        records = list(self)
        self.tell_changes(self.files)
        return records

    def _agreeing(self, records: Sequence[Record]) -> Iterator[Record]:
        users: dict[tuple[object, str], list[tuple[Record, str]]] = {}
        for record in sorted(records, key=lambda record: record.finished):
            code = tuple(code_versions(record.config))
            for name, digest in listed_files(record.provenance).items():
                users.setdefault((code, name), []).append((record, self._filed(name, digest)))
        stale: dict[str, set[str]] = {}
        for (_, name), pairs in users.items():
            path = os.path.normpath(os.path.join(pairs[-1][0].provenance[LOADED]["folder"], name))
            digests = [digest for _, digest in pairs if digest != UNSURE]
            present = self._filed(name, current_digest(path) or "")
            chosen = present if present in digests or not digests else digests[-1]
            self.files.append((name, path, chosen))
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

    def _filed(self, name: str, digest: str) -> str:
        found = (store.version_index.same_as(FILE + name, digest) for store in self.stores)
        return next((other for other in found if other != digest), digest)

    def tell_changes(self, files: Iterable[Sequence[str]]) -> None:
        """Say which of these `files` have changed since every record that loaded them."""
        changed = {
            path: None
            for name, path, digest in files
            if (present := current_digest(path)) and self._filed(name, present) != digest
        }
        for path in changed:
            self.on_damage(
                StoreError(
                    f"{path} has changed since these cells loaded it, so they are stale. "
                    "Their sweep will run them again."
                )
            )
