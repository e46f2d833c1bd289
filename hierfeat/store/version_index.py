"""A store's `versions/`: each version of a user's code, and the version whose cells it shares."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from hierfeat.cells.cell import SOURCE_KEY, flatten_into, is_built_in
from hierfeat.cells.options.catalogue import FUNCTIONS

FOLDER = "versions"
FILE = "file "  # starts the name of a file that records list as loaded

Version = tuple[str, str]  # the class, function or file, and the digest of its code


@dataclass(frozen=True)
class VersionEntry:
    """One version of a class, function or file. Its fields are the keys of its JSON file."""

    name: str
    code: str
    same_as: str  # `code` itself, unless this is an alias
    swept: float = 0.0  # when it last became the one in use. Early releases didn't say.
    claimed: float = 0.0  # when `--same-code` made it an alias
    # Its keys that `same_as` lacks, each with the value that `same_as` had built in.
    added: dict[str, Any] = field(default_factory=dict)

    @property
    def path(self) -> str:
        digest = hashlib.sha256(f"{self.name} {self.code}".encode()).hexdigest()
        return f"{FOLDER}/{digest[:16]}.json"

    @property
    def is_claim(self) -> bool:
        """Whether `--same-code` made it. The first release's short digests have aliases too."""
        return bool(self.claimed) or self.same_as not in (self.code, self.code.partition("-")[0])


def code_versions(config: Mapping[str, Any]) -> Iterator[tuple[str, Version]]:
    """Yield each group of a config that runs a user's code, with that code's version."""
    for group in config["choices"]:
        if SOURCE_KEY in (part := config.get(group, {})):
            name, code = part["_target_"], _code(group, part[SOURCE_KEY])
            if not is_built_in(name):
                yield group, (name, code)
            elif group == "trainer":  # a built-in one, with the user's model, optimiser or loss
                named = (str(part.get(key)) for key in ("model", "optimizer", "loss"))
                yield group, (" ".join(x for x in named if "." in x) or name, code)


def _code(group: str, digests: str) -> str:
    """Return the code's digest, less those of data files after it. A trainer reads no files."""
    return digests if group == "trainer" else digests.partition("+")[0]


def keys_section(group: str) -> str:
    """The part of a config that has the group's keys."""
    return "args" if group in FUNCTIONS else group


def with_keys(config: dict[str, Any], group: str, keys: Mapping[str, Any]) -> dict[str, Any]:
    """Give the group those of these keys that it lacks."""
    return (
        config | {keys_section(group): dict(keys) | config[keys_section(group)]} if keys else config
    )


class VersionIndex:
    def __init__(self, entries: Iterable[VersionEntry]) -> None:
        self.by_version: dict[Version, VersionEntry] = {}
        self.added: dict[Version, dict[str, Any]] = {}  # by the version that lacks them
        self.seen: dict[str, str] = {}  # the loaded files that were checked, as they are now
        for entry in sorted(entries, key=lambda entry: entry.claimed):
            self.add(entry)

    def add(self, entry: VersionEntry) -> None:
        self.by_version[entry.name, entry.code] = entry
        if entry.added:
            version = entry.name, entry.same_as
            self.added[version] = entry.added | self.added.get(version, {})

    def same_as(self, name: str, code: str) -> str:
        entry = self.by_version.get((name, code))
        return entry.same_as if entry else code

    def of(self, name: str) -> list[VersionEntry]:
        """Return the versions of this code, with the most recently swept first."""
        return sorted(
            (x for x in self.by_version.values() if x.name == name), key=lambda x: -x.swept
        )

    def complete(self, config: dict[str, Any]) -> dict[str, Any]:
        """Give a stored config the keys that were constants in the code that it ran."""
        if not self.added:
            return config
        for group, version in list(code_versions(config)):
            config = with_keys(config, group, self.added.get(version, {}))
        return config

    def complete_columns(self, columns: dict[str, Any]) -> dict[str, Any]:
        """Like `complete`, for a config's columns, which name a function but not a class."""
        extra: dict[str, Any] = {}
        for (name, code), keys in self.added.items():
            for column, value in columns.items():
                group, _, key = column.rpartition(".")
                ours = group not in FUNCTIONS or columns.get(group) == name
                if ours and key == SOURCE_KEY and _code(group, str(value)) == code:
                    flatten_into(keys_section(group), keys, extra)
        return extra | columns
