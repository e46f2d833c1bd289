"""A copy of the package in the store, so that later edits don't reach queued jobs."""

import hashlib
import os
import shutil
import sys
import uuid
from pathlib import Path

from hierfeat.errors import StoreError
from hierfeat.store.records import Store

PACKAGE = Path(__file__).parents[2]
# A script's own folder comes first on Python's path, ahead of the installed package.
SCRIPT = "from {} import main\n\nif __name__ == '__main__':\n    main()\n"
SWEEP_JOB = "hierfeat.sweeps.execution.job"


def job_command(store: Store, module: str = SWEEP_JOB) -> list[str]:
    """Copy the code unless the store has this version, and return the command that runs a job."""
    files = {Path("job.py"): SCRIPT.format(module).encode()}
    for folder, _, names in os.walk(PACKAGE, followlinks=True):
        for path in (Path(folder, name) for name in names):
            if path.suffix in (".py", ".yaml", ".html") and path.is_file():
                files["hierfeat" / path.relative_to(PACKAGE)] = path.read_bytes()
    digest = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:16]
    copy = store.path / "code" / digest
    if not copy.exists():
        _write(copy, files)
    return [sys.executable, "-u", str(copy / "job.py")]


def _write(copy: Path, files: dict[Path, bytes]) -> None:
    temporary = copy.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        for path, content in files.items():
            (temporary / path).parent.mkdir(parents=True, exist_ok=True)
            (temporary / path).write_bytes(content)
        temporary.rename(copy)
    except OSError as error:
        if not copy.exists():  # else another launcher made the same copy first
            raise StoreError(f"can't write {copy}: {error.strerror}.") from error
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
