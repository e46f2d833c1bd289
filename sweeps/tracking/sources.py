"""The user's code that a store's cells ran, under its own file names."""

from collections.abc import Sequence
from pathlib import PurePath

from hierfeat.errors import StoreError
from hierfeat.store.records import OnDamage, Store
from hierfeat.sweeps.tracking.launch import launch_paths
from hierfeat.sweeps.tracking.survey import read_launches, reporting_damage


def _file_name(module: str, path: str) -> str:
    """Its path from the folder that it is imported from."""
    parts = PurePath(path).parts
    return "/".join(parts[-module.count(".") - 1 - (parts[-1] == "__init__.py") :])


def _modules(store: Store, cell_ids: set[str], on_damage: OnDamage) -> list[tuple[str, str]]:
    found: dict[tuple[str, str], None] = {}
    for launch in read_launches(launch_paths(store), on_damage):
        for job in range(launch.settings.jobs):
            with reporting_damage(launch.path / "jobs" / f"{job}.json", on_damage):
                for curve in launch.curves(job):
                    modules = curve.cells[0].modules.items()
                    files = [(_file_name(name, path), sha) for name, (path, sha) in modules]
                    if any(x not in found for x in files) and curve.assigned & cell_ids:
                        found |= dict.fromkeys(files)
    return list(found)


def stored_sources(
    stores: Sequence[Store], cell_ids: set[str], on_damage: OnDamage, *, with_text: bool
) -> list[tuple[str, str, str]]:
    """The name, digest and any text of each version of each file that these cells ran."""
    sources: dict[tuple[str, str], str] = {}
    for store in stores:
        for name, digest in _modules(store, cell_ids, on_damage):
            sources.setdefault((name, digest[:12]), "")
            if with_text and name.endswith(".py"):
                try:
                    text = store.module_path(digest).read_text("utf-8", "replace")
                    sources[name, digest[:12]] = text.strip("\n")
                except OSError:
                    on_damage(StoreError(f"{store.path} no longer has its copy of {name}."))
    return [(*key, text) for key, text in sources.items()]
