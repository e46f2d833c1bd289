"""Write the YAML files in conf/, the catalogue and the manual's key reference from the code.

With --check it writes nothing, and fails if any file is out of date.
"""

import inspect
import pkgutil
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from hierfeat.cells.config.keys import RunKeys
from hierfeat.cells.experiments.learning_cells import option_class
from hierfeat.cells.options import catalogue
from hierfeat.cells.options.catalogue import GROUPS
from hierfeat.cells.options.keys import declared, later_keys
from hierfeat.metrics import MEASUREMENTS
from hierfeat.problems.setup import CellKeys
from hierfeat.sweeps.planning.cluster import KINDS
from hierfeat.sweeps.planning.stopping import StopKeys
from hierfeat.sweeps.planning.tuning import Tuning

ROOT = Path(__file__).parents[1]
METRICS = [metric for each in MEASUREMENTS for metric in each.metrics]
KEY_COLUMNS = ["Key", "Default", "Meaning", "Values"]
SHARED = ("end_to_end", "layerwise", "ntk", "spectral")  # trainers whose keys others have too
INTRODUCTION = """# Keys and metrics

`trainer=ntk trainer.depth=4` chooses an option, then sets one of its keys. `make generate` writes
this page from the code.
"""


def spell(value: Any) -> str:
    value = list(value) if isinstance(value, tuple) else value
    return yaml.safe_dump([value], default_flow_style=True).strip()[1:-1]


def summary(option: Any) -> str:
    return str(inspect.getdoc(option)).partition("\n")[0]


def yaml_keys(*options: Any) -> str:
    keys = (key for option in options for key in declared(option))
    return "".join(f"{name}: {spell(default)}  # {meaning}\n" for name, default, _, meaning in keys)


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    escaped = (
        [re.sub(r"([|*])", r"\\\1", cell) if cell[:1] != "`" else cell for cell in line]
        for line in lines
    )
    return "\n" + "".join(f"| {' | '.join(line)} |\n" for line in escaped) if rows else ""


def key_rows(*options: Any) -> list[list[str]]:
    return [
        [f"`{option.prefix}{name}`", f"`{spell(default)}`", meaning, rule.wanted]
        for option in options
        for name, default, rule, meaning in declared(option)
    ]


def key_table(*options: Any) -> str:
    return table(KEY_COLUMNS, key_rows(*options))


def own_keys(group: str, name: str) -> str:
    """An option's keys. Those that it shares with one of SHARED are only named."""
    rows = key_rows(option_class(group, name))
    for owner in SHARED if group == "trainer" and name not in SHARED else ():
        theirs = key_rows(option_class(group, owner))
        if len(same := [row[0].replace("trainer.", "") for row in rows if row in theirs]) > 2:
            rest = table(KEY_COLUMNS, [row for row in rows if row not in theirs])
            link = f"[`{owner}`](#trainer{owner})"
            return f"{rest}\nIt shares these keys with {link}: {', '.join(same)}.\n"
    return table(KEY_COLUMNS, rows)


def facts() -> str:
    """What sweeps and analysis need to know of the built-in options, without importing them."""
    classes = {(g, name): option_class(g, name) for g in GROUPS for name in catalogue.options(g)}
    looks = {name: getattr(kind, "look", None) for (_, name), kind in classes.items()}
    omitted = {"=".join(option): later_keys(kind) for option, kind in classes.items()}
    content = {
        "metrics": [vars(metric) for metric in METRICS],
        "looks": {name: dict(vars(look)) for name, look in looks.items() if look},
        "omitted": {option: keys for option, keys in omitted.items() if keys},
    }
    text = yaml.safe_dump(content, default_flow_style=None, sort_keys=False, width=100)
    return f"# `make generate` writes this file from the code.\n{text}"


def files() -> Iterator[tuple[Path, str]]:
    """Yield each generated file with its content. Hand-written `defaults` lists are kept."""
    yield catalogue.FACTS, facts()
    path = ROOT / "conf/config.yaml"
    head, _, tail = path.read_text().split("\n\n", 2)
    yield path, f"{head}\n\n{yaml_keys(CellKeys, RunKeys)}\n{tail}"
    page = [INTRODUCTION, "## Every cell\n" + key_table(CellKeys, RunKeys)]
    for group in GROUPS:
        page.append(f"## {group}\n")
        for path in sorted((ROOT / "conf" / group).glob("*.yaml")):
            text = path.read_text()
            content = yaml.safe_load(text)
            if target := content.get("_target_"):
                option = pkgutil.resolve_name(target)
                defaults = "".join(re.findall(r"^defaults:\n(?: .*\n)+\n", text, re.M))
                names = f"_target_: {target}\n_schema_: {target}\n"
                yield path, f"# {summary(option)}\n{defaults}{names}{yaml_keys(option)}"
                brought = re.findall(r"\.(\w+): (\w+)", defaults)
                brings = " and ".join(f"`{key}={value}`" for key, value in brought)
                about = f"{summary(option)}{brings and f' It brings {brings}.'}\n"
                about += own_keys(group, path.stem)
            else:
                base = content.pop("defaults")[0]
                keys = " ".join(f"{group}.{key}={spell(value)}" for key, value in content.items())
                about = (
                    f"{text.splitlines()[0].removeprefix('# ')} It is `{group}={base} {keys}`.\n"
                )
            page.append(f"### {group}={path.stem}\n\n{about}")
    page.append(f"## stop\n\n{summary(StopKeys)}\n{key_table(StopKeys)}")
    page.append(f"## tune\n\n{summary(Tuning)}\n{key_table(Tuning)}")
    page.append("## cluster\n")
    for kind, option in KINDS.items():
        text = f"# {summary(option)}\nkind: {kind}\n{yaml_keys(option)}"
        yield ROOT / f"conf/cluster/{kind}.yaml", text
        page.append(f"### cluster={kind}\n\n{summary(option)}\n{key_table(option)}")
    rows = [[f"`{m.name}`", m.meaning, "higher" if m.rising else "lower"] for m in METRICS]
    page.append("## Metrics\n" + table(["Metric", "Meaning", "Better"], rows))
    yield ROOT / "docs/keys.md", "\n".join(page)


if __name__ == "__main__":
    stale = {path: text for path, text in files() if not path.exists() or path.read_text() != text}
    if stale and "--check" in sys.argv:
        sys.exit(f"Run `make generate`. These are out of date: {', '.join(map(str, stale))}")
    for path, text in stale.items():
        path.write_text(text)
