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
from hierfeat.store.filings import FILE, Filing, Version, code_versions, holder
from hierfeat.store.loaded import UNSURE, as_they_are, listed_files
from hierfeat.store.records import Record, Store
from hierfeat.store.writing import write_atomically


@dataclass
class Versions:
    store: Store
    same_code: bool = False  # the user says that their last edits change no result
    # The default of each key of one of a cell's groups.
    defaults: Callable[[Cell, str], Mapping[str, Any]] = lambda cell, group: {}
    _decided: dict[Version, Filing] = field(default_factory=dict)

    def apply(self, cell: Cell) -> Cell:
        """Return the cell under the version that this store files its code under."""
        for group, (name, code) in list(code_versions(cell.config)) if cell.modules else ():
            if (name, code) not in self._decided:
                filing = self._decided[name, code] = self._decide(cell, group, name, code)
                self.store.filings.add(filing)
                if self.same_code:
                    self._claim_files(cell, (name, filing.same_as))
            if (filing := self._decided[name, code]).same_as != code:
                cell = _filed(cell, group, filing)
        return cell

    def save(self) -> None:
        """Note the aliases, and that these are now the versions that were last swept."""
        filings, now = self.store.filings, time.time()
        files = [(FILE + name, code) for name, code in filings.seen.items()]
        seen = {key: filings.by_version.get(key) or Filing(*key, key[1]) for key in files}
        for filing in (seen | self._decided).values():
            last = next(iter(filings.of(filing.name)), filing)
            # A record may have loaded another version of a file since, without any note.
            if not filing.swept or filing != last or filing.name.startswith(FILE):
                filings.add(filing := replace(filing, swept=max(now, last.swept + 1e-3)))
                write_atomically(self.store.path / filing.path, json.dumps(asdict(filing)))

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

    def _decide(self, cell: Cell, group: str, name: str, code: str) -> Filing:
        filings = self.store.filings
        saved = filings.by_version.get((name, code))
        if self.same_code and (name, filings.same_as(name, code)) not in self._records:
            if earlier := next((x for x in self._swept(name) if x != code), None):
                return self._claim(cell, group, Filing(name, code, earlier))
        elif self.same_code and saved and saved.is_claim and not saved.claimed:
            return self._claim(cell, group, saved)  # an early release passed over new keys
        if saved:
            return saved
        # The first release hashed only the one file. Its records go to the first version that asks.
        file_alone = code.partition("-")[0]
        taken = any(other.code.startswith(file_alone) for other in filings.of(name))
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
            return Filing(name, code, file_alone)
        return Filing(name, code, code)

    def _swept(self, name: str) -> Iterator[str]:
        """Its versions from the last swept back, less those that gave nothing but failures."""
        failures = self.store.failures(lambda error: None)
        failed = {version for x in failures for _, version in code_versions(x.config)}
        broken = failed - self._records.keys()
        for filing in self.store.filings.of(name):
            if filing.swept and (name, filing.same_as) not in broken:
                yield filing.same_as
        yield from (code for other, code in reversed(self._records) if other == name)

    def _claim(self, cell: Cell, group: str, filing: Filing) -> Filing:
        """Make it an alias. A key that is new was a constant, whose value is now its default."""
        version, part = (filing.name, filing.same_as), holder(group)
        before = self.store.filings.added.get(version, {})
        keys = [record.config[part].keys() for record in self._records.get(version, [])]
        new = cell.config[part].keys() - set().union(*keys) if keys else set()
        gone = set(keys[0]).intersection(*keys) - {*cell.config[part], *before} if keys else set()
        defaults = self.defaults(cell, group) if new and not gone else {}
        added = {key: defaults[key] for key in sorted(new & defaults.keys())}
        added |= {key: value for key, value in before.items() if key in cell.config[part]}
        where = "".join(f", with {part}.{key}={value}" for key, value in added.items())
        _tell(filing, where)
        if unknown := sorted(gone or new - added.keys()):
            why = "is gone" if gone else "is new and has no default"
            log.warning(f"{part}.{unknown[0]} {why}, so no stored cell is known to match.")
        return replace(filing, swept=0.0, claimed=time.time(), added=added)

    def _claim_files(self, cell: Cell, version: Version) -> None:
        """Do the same for the files that the version's records list as loaded."""
        filings = self.store.filings
        used: dict[str, dict[str, float]] = {}  # when each version of each file was last used
        present: dict[str, str] = {}
        for record in self._records.get(version, []):
            present |= as_they_are(record.provenance, cell)
            for name, code in listed_files(record.provenance).items():
                if code != UNSURE:
                    used.setdefault(name, {})[filings.same_as(FILE + name, code)] = record.finished
        for name in used.keys() & present.keys():
            times = used[name]
            if filings.same_as(FILE + name, present[name]) not in times:
                for other in (x for x in filings.of(FILE + name) if x.same_as in times):
                    times[other.same_as] = max(times[other.same_as], other.swept)
                last = max(reversed(times), key=times.__getitem__)
                filing = Filing(FILE + name, present[name], last, claimed=time.time())
                filings.add(filing)
                self._decided[filing.name, filing.code] = filing
                _tell(filing)


def _tell(filing: Filing, where: str = "") -> None:
    note(
        f"{filing.name} is taken to be the same as its version {filing.same_as}{where}. "
        f"`hierfeat forget STORE --same-code {filing.code}` undoes that."
    )


def _filed(cell: Cell, group: str, filing: Filing) -> Cell:
    digests = cell.config[group][SOURCE_KEY].replace(filing.code, filing.same_as, 1)
    config = cell.config | {group: cell.config[group] | {SOURCE_KEY: digests}}
    keys = config[part := holder(group)]
    implied = {key: x for key, x in filing.added.items() if key in keys and _same(keys[key], x)}
    return replace(
        cell,
        config=config | {part: keys | implied},  # spelled as the old records will be read
        implied=[*cell.implied, *([part, key] for key in implied)],
        aliases=cell.aliases | ({filing.name: filing.code} if filing.is_claim else {}),
    )


def _same(one: Any, other: Any) -> bool:
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def claims_to_undo(store: Store, code: str = "") -> list[Filing]:
    """The aliases with this digest, or else the newest, with the later ones that rest on them."""
    claims = [filing for filing in store.filings.by_version.values() if filing.is_claim]
    if code:
        chosen = [filing for filing in claims if filing.code == code]
    else:
        chosen = sorted(claims, key=lambda x: (x.claimed, (store.path / x.path).stat().st_mtime))[
            -1:
        ]
    return [
        filing
        for filing in claims
        if filing in chosen
        or any(
            (filing.name, filing.same_as) == (x.name, x.same_as) and filing.claimed > x.claimed
            for x in chosen
        )
    ]
