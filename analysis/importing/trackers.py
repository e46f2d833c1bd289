"""The exports of Weights & Biases, MLflow and Ray Tune."""

import ast
import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from hierfeat.analysis.importing.json_tables import flatten
from hierfeat.analysis.importing.values import INFINITY, is_infinite
from hierfeat.analysis.tables.names import SETTING_PREFIX, normal_name
from hierfeat.messages import OnNote
from hierfeat.store.labels import as_text
from hierfeat.store.table import STATE, Mask

# For each kind of export: the columns that it is known by, and its other bookkeeping. Tags, groups
# and notes are not among those, as people keep settings in them.
_WANDB = "state created runtime sweep id user hostname updated end_time commit github"
_RAY = "trial_id training_iteration"
_EXPORTS = {
    "name state created": _WANDB,
    "name runtime sweep": _WANDB,
    "name summary._runtime": f"{_WANDB} status",
    "run_id experiment_id": "status start_time end_time artifact_uri",
    "run_id source_type": "status start_time duration name source_name user",
    _RAY: "done state status date hostname node_ip logdir checkpoint_dir_name experiment_id "
    "experiment_tag",
}
_STATES = {"state", "status"}
_DEAD = {"crashed", "failed", "killed", "error"}
_WAITING = {"running", "scheduled", "pending", "preempted", "paused"}
_WORD = re.compile(rf"(?!(?:nan|{INFINITY}|none|true|false)$)[^\W\d]", re.I)
# Quoted text, and the values that Python and JSON print but `literal_eval` doesn't read.
_TOKEN = re.compile(
    r"""(?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
    rf"|(?P<infinite>{INFINITY})|(?P<missing>-?nan|null)|(?P<truth>true|false)|np\.\w+(?=\()",
    re.I,
)


def _as_literal(token: re.Match[str]) -> str:
    if token["truth"]:
        return token[0].title()
    return {"text": token[0], "infinite": "1e999", "missing": "None"}.get(token.lastgroup or "", "")


def expand_dicts(table: pd.DataFrame) -> pd.DataFrame:
    """Give a column to each entry of `config` and `summary`, which W&B's API exports as dicts."""
    for name in ("config", "summary"):
        if name in table and table[name].astype(str).str.startswith("{").all():
            try:
                texts = (_TOKEN.sub(_as_literal, str(x)) for x in table[name])
                rows = [dict(flatten(ast.literal_eval(text), f"{name}.")) for text in texts]
            except (ValueError, SyntaxError, AttributeError, RecursionError):
                continue  # it stays a setting
            cells = [{key: as_text(value) for key, value in row.items()} for row in rows]
            entries = pd.DataFrame(cells, table.index, dtype=object).fillna("")
            table = pd.concat([table.drop(columns=name), entries], axis=1)
    return table


def bookkeeping(table: pd.DataFrame) -> list[str]:
    """Return the columns that are no settings, if the table is a tracker's export."""
    names = [name for name in table.columns if name != STATE]
    for signature, others in _EXPORTS.items():
        if set(signature.split()) <= set(names):
            known = f"{signature} {others}".split()
            found = [x for x in names if x in known or x.startswith(("_", "tags.mlflow."))]
            if signature == _RAY and any(x.startswith(("config/", "config.")) for x in names):
                found += [x for x in names if x not in found and _is_reported(table[x])]
            return found
    return []


def _is_reported(column: pd.Series) -> bool:
    """Ray marks its settings and not its metrics. Words were added by hand, such as a method."""
    marked = SETTING_PREFIX.match(name := str(column.name)) or re.match("tags|group$", name)
    return not (marked or any(_WORD.match(x) for x in column.dropna().astype(str).unique()))


def length_column(table: pd.DataFrame) -> str | None:
    """The column that says how far each run got, if this is an export with no state."""
    if not (known := bookkeeping(table)) or _STATES & set(known):
        return None
    return next((x for x in ("training_iteration", "summary._step") if x in table), None)


def unfinished(
    table: pd.DataFrame, columns: Collection[str], metrics: Collection[str], on_note: OnNote
) -> Mask:
    """A run that crashed reports the last value that it logged, which is not its result.

    If one of its `metrics` is infinite, it diverged, and that is a result.
    """
    found = np.zeros(len(table), bool)
    for name in sorted(_STATES & set(columns)):
        state = table[name].astype(str).map(normal_name)
        diverged = np.any([is_infinite(table[metric]) for metric in metrics], axis=0)
        rows = (state.isin(_WAITING) | state.isin(_DEAD) & ~diverged).to_numpy() & ~found
        if rows.any():
            on_note(
                f"runs that didn't finish were left out: {rows.sum()}. "
                f"--where {name}=... chooses otherwise."
            )
        found |= rows
    return found
