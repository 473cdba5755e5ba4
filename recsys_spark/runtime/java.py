"""Finds a Java that Spark runs on, or installs one."""

import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path
from shutil import which

from recsys_spark.errors import UserError
from recsys_spark.runtime.cache import cache_folder, filled

SUPPORTED = ("17", "21", "25")


@cache
def java_environment() -> dict[str, str]:
    """What `spark-submit` needs in its environment to find Java: nothing, where the machine's own will do."""
    home = os.environ.get("JAVA_HOME")
    java = which(f"{home}/bin/java" if home else "java")
    if java:
        banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
        if (version := re.search(r'version "(\d+)', banner)) and version[1] in SUPPORTED:
            return {}
    return {"JAVA_HOME": str(filled(cache_folder() / "java", _install) / "lib" / "jvm")}


def _install(folder: Path) -> None:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    import rattler

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"], ["openjdk 17.*"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, folder, show_progress=False)

    print(f"Installing Java from conda-forge into {folder}", file=sys.stderr)
    try:
        with ThreadPoolExecutor(1) as own_thread:  # a notebook's thread already runs an event loop
            own_thread.submit(asyncio.run, install()).result()
    except Exception as error:  # rattler's errors have no common base
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"Java could not be installed ({cause}); install Java 17 or 21 and set JAVA_HOME") from None
