"""Read a sweep's YAML file, within limits that keep a broken one from exhausting the machine."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from hierfeat.errors import InputError

MAX_BYTES = 2**20
MAX_DEPTH = 20
MAX_VALUES = 110_000  # with each alias counted as what it stands for

_Safe: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Safe):
    """Like OmegaConf's, which is too slow for a long list: 1e5 is a number, and a date is text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        if repeated := [key for key, count in keys.items() if count > 1 and key != "<<"]:
            raise yaml.YAMLError(f"found the duplicate key {repeated[0]}")
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d[\d_]*(\.[\d_]*)?[eE][-+]?\d+$"), "-+0123456789"
)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_yaml_str)


def read_sweep_file(path: Path) -> dict[Any, Any]:
    import ftfy  # slow to import, and a sweep that is typed reads no file

    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than 1 MB.\nWrite long lists as range(...).")
        # Text that is pasted from a page or a chat often has spaces that YAML doesn't know.
        text = re.sub("[\u00a0\u2007\u2009\u202f]", " ", ftfy.guess_bytes(path.read_bytes())[0])
        text = re.sub("[\u200b\ufeff\0\x1a]", "", text)
        _check_size(text, path)
        content = yaml.load(text, _Loader)
    except InputError:
        raise
    except (OSError, ValueError, yaml.YAMLError) as error:
        reason = " ".join(str(error).replace('in "<unicode string>", ', "in ").split())
        cure = "Give valid YAML."
        if "cannot start any token" in reason:
            cure = "Indent with spaces and not tabs, and put quotes round a value with ` or @ or %."
        raise InputError(f"{path} can't be read: {reason}\n{cure}") from None
    if not isinstance(content, dict) or not content:
        raise InputError(f"{path} holds no settings.\nWrite a `KEY: VALUE` on each line.")
    return content


def _check_size(text: str, path: Path) -> None:
    """Follow the parser's events, which builds nothing and doesn't recurse."""
    anchors: dict[str | None, tuple[int, int]] = {}  # the values in each, and its depth
    open_nodes: list[list[Any]] = []  # each one's anchor, the count at its start, and its depth
    count = 0
    for event in yaml.parse(text, _Loader):
        depth = 0
        if isinstance(event, yaml.AliasEvent):
            if any(node[0] == event.anchor for node in open_nodes):
                raise InputError(f"*{event.anchor} in {path} contains itself.\nRemove that alias.")
            size, depth = anchors.get(event.anchor, (1, 0))
            count += size
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append([event.anchor, count, 0])
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start, inner = open_nodes.pop()
            anchors[anchor] = count - start, (depth := inner + 1)
        elif isinstance(event, yaml.ScalarEvent):
            count += 1
        if open_nodes:
            open_nodes[-1][2] = max(open_nodes[-1][2], depth)
        if len(open_nodes) + depth > MAX_DEPTH:
            raise InputError(f"{path} is nested more than {MAX_DEPTH} deep.\nUse dotted keys.")
        if count > MAX_VALUES:
            raise InputError(
                f"{path} holds more than {MAX_VALUES:,} values, with its aliases written out.\n"
                "Split the sweep."
            )
