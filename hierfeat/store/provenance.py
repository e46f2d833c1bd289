"""What produced a record: package versions, git commit, local changes and device."""

import hashlib
import os
import platform
import subprocess
import sys
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parents[2]
# The source that can change a result. A config's content is part of a cell's ID anyway.
SOURCE = ("hierfeat/*.py", ":!hierfeat/cli", ":!hierfeat/api")


def _git(*arguments: str) -> bytes:
    """Return git's output, which is empty outside a checkout."""
    if not (CHECKOUT / ".git").exists():
        return b""
    try:
        return subprocess.run(["git", *arguments], cwd=CHECKOUT, capture_output=True).stdout.strip()
    except OSError:
        return b""


@cache
def git_commit() -> str | None:
    """Return the checkout's commit, with `-dirty` after an edit, or None outside a checkout."""
    if "HIERFEAT_COMMIT" in os.environ:  # set for jobs that run from a copy of the code
        return os.environ["HIERFEAT_COMMIT"] or None
    return _git("describe", "--always", "--dirty", "--abbrev=12", "--exclude=*").decode() or None


@cache
def local_changes() -> str | None:
    """Return a digest of the user's own edits to hierfeat, committed or not, if there are any."""
    if "HIERFEAT_CHANGES" in os.environ:
        return os.environ["HIERFEAT_CHANGES"] or None
    bases = (_git("merge-base", "HEAD", f"{remote}/main") for remote in ("upstream", "origin"))
    release = next(filter(None, bases), b"HEAD").decode()
    patch = _git("diff", "--no-ext-diff", "--no-color", "--unified=0", release, "--", *SOURCE)
    # Without the line numbers, the same edit to a later release has the same digest.
    lines = [line for line in patch.splitlines() if line.startswith((b"+", b"-"))]
    for name in _git("ls-files", "-z", "--others", "--exclude-standard", *SOURCE).split(b"\0")[:-1]:
        lines.append((CHECKOUT / os.fsdecode(name)).read_bytes())
    return hashlib.sha256(b"\n".join(lines)).hexdigest()[:12] if lines else None


@cache
def versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("hierfeat", "torch", "numpy", "scipy")}
    return packages | {"python": platform.python_version()}


def _uses_tf32(torch: Any) -> bool:
    """Whether it is allowed in matrix products, or in cuDNN's convolutions and recurrent layers."""
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    # Since torch 2.9, reading an older switch is an error once a newer one has been set.
    if hasattr(matmul, "fp32_precision"):
        in_products = matmul.fp32_precision == "tf32"
        # Where `cudnn.rnn` is the submodule of that name, it may lack the switch.
        in_layers = any(getattr(x, "fp32_precision", "") == "tf32" for x in (cudnn.conv, cudnn.rnn))
    else:
        in_products, in_layers = matmul.allow_tf32, cudnn.allow_tf32
    return bool(in_products or (in_layers and torch.cuda.is_initialized()))


def provenance(device: str, threads: int = 0) -> dict[str, Any]:
    """Without `threads`, it gives those that the environment allows."""
    threads = threads or int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or 0)
    return {
        "versions": versions(),
        "commit": git_commit(),
        "changes": local_changes(),
        "device": device,
        "threads": threads,
        **({"tf32": _uses_tf32(sys.modules["torch"])} if "torch" in sys.modules else {}),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
    }
