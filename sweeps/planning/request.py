"""What the user asked for: a sweep file with the command line's overrides on top."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hierfeat.cells.config.composer import Composer
from hierfeat.cells.config.overrides import (
    MAX_VALUES,
    SWEEP_FUNCTION,
    Options,
    Span,
    parse_overrides,
    read_span,
    refuse_hydra_key,
)
from hierfeat.cells.options.arithmetic import split_arguments
from hierfeat.cells.options.catalogue import CHOICES, GROUPS
from hierfeat.cells.options.rules import unquote
from hierfeat.errors import InputError
from hierfeat.sweeps.planning.cluster import PER_D_KEYS, TEXT_KEYS
from hierfeat.sweeps.planning.interpolation import resolve
from hierfeat.sweeps.planning.sweep_file import read_sweep_file

NAMED_SWEEPS = Path(__file__).parents[1] / "named"
GRID_KEYS = ("d", "n", "seed", *CHOICES)
LIST_KEYS = ("keep", "tune.over", "data.ignore")  # their values make one list, and no axis

Block = dict[str, list[Any]]  # each key's values; the block is their product


@dataclass(frozen=True)
class Request:
    blocks: list[Block]
    file_launch: dict[str, Any]  # store, device, cluster and cluster.* from the file
    typed_launch: dict[str, Any]  # the same from the command line


def named_sweeps() -> dict[str, str]:
    """Map the name of each sweep that comes with hierfeat to its description."""
    paths = sorted(NAMED_SWEEPS.glob("*.yaml"))
    return {path.stem: str(read_sweep_file(path).get("description", "")) for path in paths}


def read_request(
    source: str | Mapping[str, Any] | None,
    overrides: Sequence[str],
    composer: Composer,
) -> Request:
    """`source` is a named sweep, a file, or a mapping with the same content as a file."""
    if isinstance(source, Mapping):
        shared, blocks = _split(dict(source), "the settings")
    else:
        shared, blocks = _split(load_sweep(source), source) if source else ({}, [{}])
    file_launch = {key: shared.pop(key) for key in list(shared) if is_launch_key(key)}
    typed, typed_launch = _parse(overrides, composer.options)
    file_launch = {key: value for key, value in file_launch.items() if key not in typed_launch}
    launch = file_launch | typed_launch
    merged = [_block(shared | block, typed, launch, composer) for block in blocks]
    first, *others = map(_single_values, merged)
    common = {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}
    file_launch, typed_launch = (
        {key: resolve(key, value, common | launch) for key, value in part.items()}
        for part in (file_launch, typed_launch)
    )
    return Request(merged, file_launch, typed_launch)


def _block(
    written: dict[str, Any], typed: Block, launch: dict[str, Any], composer: Composer
) -> Block:
    """Return each key's values, given a file's and the command line's."""
    options = composer.options
    block = {k: typed.get(k) or _axis(k, value, options) for k, value in written.items()} | typed
    # A grid's own keys go first, as `d: ${oc.env:DS}` may turn out to be several values.
    for key in sorted(block, key=lambda key: key not in GRID_KEYS):
        refuse_hydra_key(key)
        values = block[key]
        if any(isinstance(value, str | list | dict) for value in values):
            single = _single_values(block) | launch
            per_cell = key not in CHOICES and not key.startswith(("stop.", "tune."))
            if key == "n":  # a ladder is expanded before there are cells
                values = [x.replace("${d}", "d") if isinstance(x, str) else x for x in values]
            resolved = resolve(key, values, single, per_cell=per_cell)
            block[key] = values if resolved == values else _axis(key, resolved, options)
        if key in ("d", "seed"):
            block[key] = list(map(unquote, block[key]))
        if key in LIST_KEYS:
            items = [item for item in block[key] if item or type(item) is int]  # a column may be 0
            lists = (item if isinstance(item, list) else [item] for item in items)
            block[key] = [[word for words in lists for word in words]]
    # Choosing another option on the command line also sets aside the keys that only the file's has.
    for key in written.keys() - typed.keys():
        if (group := key.partition(".")[0]) in GROUPS and group in typed and group in written:
            old, new = (
                any(composer.has_key({group: option}, key) for option in chosen)
                for chosen in (_axis(group, written[group], options), block[group])
            )
            if old and not new:
                del block[key]
    return block


def _single_values(block: Block) -> dict[str, Any]:
    """The keys that have the same value in every cell. n may be a ladder or a formula."""
    single = {key: values[0] for key, values in block.items() if len(values) == 1 and key != "n"}
    return {key: value for key, value in single.items() if not isinstance(value, Span)}


def load_sweep(source: str) -> dict[Any, Any]:
    """Return the content of a named sweep or a file."""
    return read_sweep_file(_locate(source))


def is_launch_key(key: str) -> bool:
    return key in ("store", "device", "cluster") or key.startswith("cluster.")


def _split(content: dict[Any, Any], source: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return the keys that all blocks share, and each block's own."""
    content.pop("description", None)
    if content.pop("format", 1) != 1:
        raise InputError(f"{source} is in a newer sweep format.\nUpgrade hierfeat to read it.")
    blocks = content.pop("blocks", [{}])
    if not (isinstance(blocks, list) and blocks and all(isinstance(b, dict) for b in blocks)):
        raise InputError(
            f"blocks in {source} must be a list of settings.\n"
            "Start each with a dash, as in `- trainer: ntk`."
        )
    blocks = [flatten(block) for block in blocks]
    for block in blocks:
        if key := next(filter(is_launch_key, block), None):
            raise InputError(f"{key} can't differ between blocks.\nMove it to the top of {source}.")
    return flatten(content), blocks


def _locate(source: str) -> Path:
    named = {path.stem: path for path in sorted(NAMED_SWEEPS.glob("*.yaml"))}
    path = named.get(source, Path(source).expanduser())
    if not path.is_file():
        cure = f"Give KEY=VALUE, a YAML file, or one of {', '.join(named) or 'the named sweeps'}."
        raise InputError(f"there is no sweep or file {source!r}.\n{cure}")
    return path


def flatten(mapping: dict[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Give nested keys dotted names."""
    flat: dict[str, Any] = {}
    for name, value in mapping.items():
        key = prefix + str(name).lstrip("+")
        nested = isinstance(value, dict) and key.removeprefix("cluster.") not in PER_D_KEYS
        for leaf, item in (flatten(value, f"{key}.") if nested else {key: value}).items():
            if leaf in flat:
                raise InputError(f"{leaf} is set twice in the sweep file.\nKeep one.")
            flat[leaf] = item
    return flat


def _axis(key: str, value: Any, options: Options) -> list[Any]:
    """Return the values that a file's entry stands for."""
    values = []
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, str) or "${" in item:
            values.append(item)
        elif span := read_span(key, item):
            values.append(span)
        elif SWEEP_FUNCTION.match(item):
            values += parse_overrides([f"{key}={item}"], options)[key]
        elif key in (*GRID_KEYS, *LIST_KEYS):  # none of their values has a comma
            if re.search(
                r"(?<![\w(*/+.,-])\d{1,3}(,\d{3})+(?![\w.,])", re.sub(r"\(.*\)", "", item)
            ):
                raise InputError(
                    f"{key}: {item} is ambiguous, as a comma may mark thousands.\n"
                    "Write one number without commas, or several as [64, 128]."
                )
            values += split_arguments(item)
        else:
            values.append(item)
        if len(values) > MAX_VALUES:
            raise InputError(f"{key} has more than {MAX_VALUES:,} values.\nSplit the sweep.")
    if not values and key not in LIST_KEYS:
        raise InputError(f"{key} has no values.\nGive at least one.")
    return values


def _parse(overrides: Sequence[str], options: Options) -> tuple[Block, dict[str, Any]]:
    typed: Block = {}
    launch: dict[str, Any] = {}
    for argument in overrides:
        key, equals, text = argument.lstrip("+").partition("=")
        if not equals:
            raise InputError(f"{argument!r} is not KEY=VALUE.\nA sweep's name or file comes first.")
        if key in typed or key in launch:
            raise InputError(f"{key} is given twice.\nGive it once, as {key}=V1,V2.")
        if is_launch_key(key):
            launch[key] = _launch_value(key, text)
        elif span := read_span(key, text):
            typed[key] = [span]
        elif key == "n" and "ladder(" in text:
            typed[key] = split_arguments(text)
        else:
            typed |= parse_overrides([argument], options)
    return typed, launch


def _launch_value(key: str, text: str) -> Any:
    """Paths and sbatch's values are taken as typed: store=1e5 and partition=a,b mean that."""
    name = key.removeprefix("cluster.")
    if key == "store" or name in TEXT_KEYS or name.startswith("sbatch."):
        if quoted := re.fullmatch(r"""(['"])(.*)\1""", text):
            return quoted[2]
        if text == "null":
            return None
        if key != "store":
            return {"true": True, "false": False}.get(text, text)
        values = [text] if "${" in text else text.split(",")
    else:
        values = parse_overrides([f"{key}={text}"])[key]
    if len(values) != 1:
        raise InputError(f"{key} takes one value, and has {len(values)}.\nRun a sweep for each.")
    return values[0]
