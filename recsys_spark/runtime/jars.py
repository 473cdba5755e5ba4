"""Jars that are resolved once, by Spark's own Ivy, and then used as plain files."""

import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from shutil import move
from tempfile import TemporaryDirectory

from recsys_spark.errors import UserError
from recsys_spark.runtime.cache import cache_folder, filled
from recsys_spark.runtime.java import java_environment

_RESOLVER_SETTINGS = ("spark.jars.repositories", "spark.jars.ivySettings")


@dataclass(frozen=True)
class Package:
    coordinate: str
    keep: tuple[str, ...]
    """The jars to keep, as GROUP_ARTIFACT patterns. Others are older copies of Spark's own libraries, and break it."""

    @property
    def folder(self) -> Path:
        return cache_folder() / "jars" / "-".join(self.coordinate.split(":")[1:])

    def jars(self, settings: Mapping[str, str]) -> list[Path]:
        return sorted(filled(self.folder, partial(self._fetch, settings)).glob("*.jar"))

    def _fetch(self, settings: Mapping[str, str], folder: Path) -> None:
        print(f"Fetching {self.coordinate} into {folder}", file=sys.stderr)
        with TemporaryDirectory(dir=folder) as ivy:
            nothing = Path(ivy, "nothing.py")
            nothing.touch()
            resolver = [f"--conf={key}={settings[key]}" for key in _RESOLVER_SETTINGS if key in settings]
            submit = [f"{spark_home()}/bin/spark-submit", "--master=local", f"--conf=spark.jars.ivy={ivy}", *resolver]
            done = subprocess.run(
                [*submit, "--packages", self.coordinate, nothing],
                env=os.environ | java_environment() | {"PYSPARK_PYTHON": sys.executable, "SPARK_HOME": spark_home()},
                capture_output=True,
            )
            # Ivy also succeeds with a lone jar from ~/.m2, whose dependencies it could not look up.
            found = [list(Path(ivy, "jars").glob(f"{pattern}.jar")) for pattern in self.keep]
            if done.returncode or not all(found):
                raise UserError(
                    f"{self.coordinate} could not be fetched from Maven Central; check the network and the "
                    f"certificates that Java trusts, or name a mirror in {_RESOLVER_SETTINGS[0]} under [spark]"
                )
            for jar in chain(*found):
                move(jar, folder / jar.name.partition("_")[2])


PACKAGES = {
    "delta": Package("io.delta:delta-spark_4.2_2.13:4.4.1", ("io.delta_delta-spark*", "io.delta_delta-storage-[0-9]*")),
    "postgresql": Package("org.postgresql:postgresql:42.7.15", ("org.postgresql_*",)),
    "s3": Package("org.apache.hadoop:hadoop-aws:3.5.0", ("*_hadoop-aws*", "software.amazon*", "org.wildfly*")),
}


def spark_home() -> str:
    """The user's own Spark, or else the one inside pyspark, found without importing it."""
    spec = find_spec("pyspark")
    assert spec is not None and spec.origin is not None
    return os.environ.get("SPARK_HOME") or str(Path(spec.origin).parent)
