"""The folder for what is downloaded once."""

import fcntl
import os
from collections.abc import Callable
from pathlib import Path
from shutil import rmtree


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "recsys-spark"
    return Path(os.environ.get("RECSYS_SPARK_CACHE") or default).absolute()


def filled(folder: Path, fill: Callable[[Path], None]) -> Path:
    """`folder`, which `fill` has filled exactly once, however many processes ask and whichever of them are killed."""
    complete = folder / ".complete"
    if not complete.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_name(f".{folder.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                complete.touch()
    return folder
