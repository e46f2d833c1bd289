"""Decide which versions of a user's code a store takes to be the same.

A cell's ID includes the version of the code, so an edit reruns it. With `--same-code`,
a later version becomes an alias, whose cells keep the IDs of an earlier one.
"""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from hierfeat.cells.cell import SOURCE_KEY, Cell
from hierfeat.messages import log, note
from hierfeat.store.loaded import UNSURE, current_digests, listed_files
from hierfeat.store.records import Record, Store
from hierfeat.store.version_index import FILE, Version, VersionEntry, code_versions, keys_section
from hierfeat.store.writing import write_atomically


@dataclass
class Versions:
    store: Store
    same_code: bool = False  # the user says that their last edits change no result
    # The default of each key of one of a cell's groups.
    defaults: Callable[[Cell, str], Mapping[str, Any]] = lambda cell, group: {}
    _decided: dict[Version, VersionEntry] = field(default_factory=dict)

    def apply(self, cell: Cell) -> Cell:
        """Return the cell with the earlier version's digest wherever its code is an alias."""
        if not cell.modules:
            return cell
        for group, (name, code) in list(code_versions(cell.config)):
            if (name, code) not in self._decided:
                entry = self._decided[name, code] = self._decide(cell, group, name, code)
                self.store.version_index.add(entry)
                if self.same_code:
                    self._claim_files(cell, (name, entry.same_as))
            if (entry := self._decided[name, code]).same_as != code:
                cell = _aliased(cell, group, entry)
        return cell

    def save(self) -> None:
        """Note the aliases, and that these are now the versions that were last swept."""
        index, now = self.store.version_index, time.time()
        files = [(FILE + name, code) for name, code in index.seen.items()]
        seen = {key: index.by_version.get(key) or VersionEntry(*key, key[1]) for key in files}
        for entry in (seen | self._decided).values():
            last = next(iter(index.of(entry.name)), entry)
            # A record may have loaded another version of a file since, without any note.
            if not entry.swept or entry != last or entry.name.startswith(FILE):
                index.add(entry := replace(entry, swept=max(now, last.swept + 1e-3)))
                write_atomically(self.store.path / entry.path, json.dumps(asdict(entry)))

    @cached_property
    def _records(self) -> dict[Version, list[Record]]:
        """Each version's records, from the oldest to the newest."""
        records = list(self.store.records(lambda error: None))
        records.sort(key=lambda record: self.store.record_path(record.id).stat().st_mtime_ns)
        records.sort(key=lambda record: record.finished)  # to the second
        found: dict[Version, list[Record]] = {}
        for record in records:
            for _, version in code_versions(record.config):
                found[version] = found.pop(version, [])  # the newest record's version comes last
                found[version].append(record)
        return found

    def _decide(self, cell: Cell, group: str, name: str, code: str) -> VersionEntry:
        index = self.store.version_index
        saved = index.by_version.get((name, code))
        if self.same_code and (name, index.same_as(name, code)) not in self._records:
            if earlier := next((x for x in self._swept(name) if x != code), None):
                return self._claim(cell, group, VersionEntry(name, code, earlier))
        elif self.same_code and saved and saved.is_claim and not saved.claimed:
            return self._claim(cell, group, saved)  # an early release passed over new keys
        if saved:
            return saved
        # The first release hashed only the one file. Its records go to the first version that asks.
        file_alone = code.partition("-")[0]
        taken = any(other.code.startswith(file_alone) for other in index.of(name))
        if (
            group != "function"
            and file_alone != code
            and not taken
            and (name, file_alone) in self._records
        ):
            note(
                f"the records of {name} hold no digest of the modules that it imports, and are "
                "reused. If those have changed since, use a new store. From now on, edits are seen."
            )
            return VersionEntry(name, code, file_alone)
        return VersionEntry(name, code, code)

    def _swept(self, name: str) -> Iterator[str]:
        """Its versions from the last swept back, less those that gave nothing but failures."""
        failures = self.store.failures(lambda error: None)
        failed = {version for x in failures for _, version in code_versions(x.config)}
        broken = failed - self._records.keys()
        for entry in self.store.version_index.of(name):
            if entry.swept and (name, entry.same_as) not in broken:
                yield entry.same_as
        yield from (code for other, code in reversed(self._records) if other == name)

    def _claim(self, cell: Cell, group: str, entry: VersionEntry) -> VersionEntry:
        """Make the entry an alias. A new key was a constant, whose value is now its default."""
        version, part = (entry.name, entry.same_as), keys_section(group)
        before = self.store.version_index.added.get(version, {})
        keys = [record.config[part].keys() for record in self._records.get(version, [])]
        new = cell.config[part].keys() - set().union(*keys) if keys else set()
        gone = set(keys[0]).intersection(*keys) - {*cell.config[part], *before} if keys else set()
        defaults = self.defaults(cell, group) if new and not gone else {}
        added = {key: defaults[key] for key in sorted(new & defaults.keys())}
        added |= {key: value for key, value in before.items() if key in cell.config[part]}
        where = "".join(f", with {part}.{key}={value}" for key, value in added.items())
        _note_alias(entry, where)
        if unknown := sorted(gone or new - added.keys()):
            why = "is gone" if gone else "is new and has no default"
            log.warning(f"{part}.{unknown[0]} {why}, so no stored cell is known to match.")
        return replace(entry, swept=0.0, claimed=time.time(), added=added)

    def _claim_files(self, cell: Cell, version: Version) -> None:
        """Make aliases of the edited files that the version's records list as loaded."""
        index = self.store.version_index
        used: dict[str, dict[str, float]] = {}  # when each version of each file was last used
        present: dict[str, str] = {}
        for record in self._records.get(version, []):
            present |= current_digests(record.provenance, cell, self.store.path, self.store.folders)
            for name, code in listed_files(record.provenance).items():
                if code != UNSURE:
                    used.setdefault(name, {})[index.same_as(FILE + name, code)] = record.finished
        for name in used.keys() & present.keys():
            times = used[name]
            if index.same_as(FILE + name, present[name]) not in times:
                for other in (x for x in index.of(FILE + name) if x.same_as in times):
                    times[other.same_as] = max(times[other.same_as], other.swept)
                last = max(reversed(times), key=times.__getitem__)
                entry = VersionEntry(FILE + name, present[name], last, claimed=time.time())
                index.add(entry)
                self._decided[entry.name, entry.code] = entry
                _note_alias(entry)


def _note_alias(entry: VersionEntry, where: str = "") -> None:
    note(
        f"{entry.name} is taken to be the same as its version {entry.same_as}{where}. "
        f"`hierfeat forget STORE --same-code {entry.code}` undoes that."
    )


def _aliased(cell: Cell, group: str, entry: VersionEntry) -> Cell:
    digests = cell.config[group][SOURCE_KEY].replace(entry.code, entry.same_as, 1)
    config = cell.config | {group: cell.config[group] | {SOURCE_KEY: digests}}
    keys = config[part := keys_section(group)]
    implied = {key: x for key, x in entry.added.items() if key in keys and _same(keys[key], x)}
    return replace(
        cell,
        config=config | {part: keys | implied},  # spelled as the old records will be read
        implied=[*cell.implied, *([part, key] for key in implied)],
        aliases=cell.aliases | ({entry.name: entry.code} if entry.is_claim else {}),
    )


def _same(one: Any, other: Any) -> bool:
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def claims_to_undo(store: Store, code: str = "") -> list[VersionEntry]:
    """The aliases with this digest, or else the newest, with the later ones that rest on them."""
    claims = [entry for entry in store.version_index.by_version.values() if entry.is_claim]
    if code:
        chosen = [entry for entry in claims if entry.code == code]
    else:
        claims_by_age = sorted(
            claims, key=lambda x: (x.claimed, (store.path / x.path).stat().st_mtime)
        )
        chosen = claims_by_age[-1:]
    return [
        entry
        for entry in claims
        if entry in chosen
        or any(
            (entry.name, entry.same_as) == (x.name, x.same_as) and entry.claimed > x.claimed
            for x in chosen
        )
    ]
