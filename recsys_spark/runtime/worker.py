"""Spark's Python daemon, without the costs that it would pay for every task or worker."""

import gc
import sys
from collections.abc import Mapping
from typing import Any


def _forget_archives() -> None:
    """Spark puts zipped copies of pyspark first on the path. They have no bytecode, and each task lists them again."""
    archives = [entry for entry in sys.path if entry.endswith((".jar", "/pyspark.zip", "-src.zip"))]
    for archive in archives:
        sys.path.remove(archive)
        sys.path_importer_cache.pop(archive, None)


def _freeze_imports() -> None:
    """Spark collects garbage after each task. Spare it the walk over everything that numba and pandas define."""
    frozen_modules = 0

    def after_collection(phase: str, details: Mapping[str, Any]) -> None:
        nonlocal frozen_modules
        if phase == "stop" and details["generation"] == 2 and len(sys.modules) > frozen_modules:
            frozen_modules = len(sys.modules)
            gc.freeze()

    gc.callbacks.append(after_collection)


if __name__ == "__main__":
    _forget_archives()
    _freeze_imports()

    from pyspark.daemon import manager

    # Imported once here, and not by each worker that is forked. Spark ends workers that idle for a minute.
    import recsys_spark.blocks.nodes  # noqa: F401

    manager()
