"""Starts Spark with Delta: quietly, quickly, and on loopback unless the master is elsewhere."""

import logging
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

from recsys_spark.errors import InputError, UserError, suggest
from recsys_spark.runtime.jars import PACKAGES, spark_home
from recsys_spark.runtime.java import java_environment

if TYPE_CHECKING:
    from pyspark import SparkConf
    from pyspark.sql import SparkSession

    from recsys_spark.config.inputs import Source
    from recsys_spark.config.pipeline import Pipeline

PACKAGES_KEY = "spark.recsys.packages"
"""The names of the `PACKAGES` to load, with commas. Empty where Spark already has the jars."""
CLASS_ARCHIVE = Path(sys.prefix, "var", "recsys-spark", "classes.jsa")
"""Written by `python -m recsys_spark.runtime`. A JVM that it does not fit ignores it."""
JAVA_OPTIONS = "-XX:+UseParallelGC -XX:MetaspaceSize=256m -XX:-DontCompileHugeMethods -Xlog:disable -Duser.timezone=UTC"
LAUNCHER_KEYS = ("spark.driver.", "spark.jars", "spark.files", "spark.submit.", "spark.kerberos.")
"""How the settings start that must be known before the JVM does."""

_SMALL_INPUT_BYTES = 8 * 2**20
"""Up to here, the JVM's optimising compiler costs more time than it wins back."""

_NO_START = "Spark did not start; check --master and [spark]."
_LOOPBACK = "127.0.0.1"
_EVERYWHERE = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.session.timeZone": "UTC",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.python.daemon.module": "recsys_spark.runtime.worker",
    "spark.python.unix.domain.socket.enabled": "true",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.sql.artifact.isolation.enabled": "false",
    # Every failure reaches Python, which reports it without credentials. The JVM's log would not.
    "spark.log.level": "OFF",
}


def spark_settings(pipeline: "Pipeline") -> dict[str, str]:
    """What a pipeline adds to Spark's configuration, for `start_spark` or `spark-submit --conf`. Fetches nothing."""
    sources = pipeline.inputs.values()
    places = [pipeline.warehouse, pipeline.engine.scratch, *(source.path or source.url for source in sources)]
    needs = {"postgresql": ("jdbc:postgresql:",), "s3": ("s3://", "s3a://")}
    packages = [name for name, start in needs.items() if any(place and place.startswith(start) for place in places)]
    settings = {**jvm_settings(all(map(_is_small, sources))), PACKAGES_KEY: ",".join(["delta", *packages])}
    if "s3" in packages:
        settings["spark.hadoop.fs.s3.impl"] = "org.apache.hadoop.fs.s3a.S3AFileSystem"
        # Arrow and delta-rs read this variable themselves.
        if endpoint := os.environ.get("AWS_ENDPOINT_URL"):
            settings |= {"spark.hadoop.fs.s3a.endpoint": endpoint, "spark.hadoop.fs.s3a.path.style.access": "true"}
    return settings | _as_text(pipeline.spark)


def jars_for(pipeline: "Pipeline") -> list[Path]:
    """The jars that a pipeline needs, fetched if they are not in the cache."""
    return _jars(spark_settings(pipeline))


def start_spark(name: str, settings: Mapping[str, Any], master: str | None = None) -> "SparkSession":
    """The process's session. Under `spark-submit`, whose JVM is already running, its command line wins."""
    from py4j.protocol import Py4JJavaError
    from pyspark import SparkConf, SparkContext
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    from recsys_spark.inputs.failures import summary

    if SparkContext._active_spark_context is not None:
        return SparkSession.builder.getOrCreate()
    settings = _as_text(settings) | ({"spark.master": master} if master else {})
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    for logger in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(logger).disabled = True
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        SparkContext._ensure_initialized()
    elif SparkContext._gateway is None:
        settings.setdefault("spark.master", "local[*]")
        _launch_jvm(settings)

    conf = SparkConf()
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        conf.setAll(list(settings.items()))
    for key, value in (_defaults(conf.get("spark.master") or "") | settings).items():
        conf.setIfMissing(key, value)
    _add_jars(conf)
    try:
        spark = SparkSession.builder.config(conf=conf.setAppName(name)).getOrCreate()
    except (Py4JJavaError, PySparkException) as error:
        raise UserError(f"{_NO_START} {summary(error)}") from None
    if not _is_in_process(conf.get("spark.master") or ""):
        # The one sign that a job is waiting for workers, rather than running.
        logs: Any = SparkContext._jvm.org.apache.logging.log4j  # type: ignore[union-attr]
        logs.core.config.Configurator.setLevel("org.apache.spark.scheduler.TaskSchedulerImpl", logs.Level.WARN)
    return spark


def _as_text(settings: Mapping[str, Any]) -> dict[str, str]:
    return {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in settings.items()}


def _is_small(source: "Source") -> bool:
    if source.path is None or "://" in source.path:
        return False
    return Path(source.path).is_file() and Path(source.path).stat().st_size < _SMALL_INPUT_BYTES


def jvm_settings(small_data: bool = False) -> dict[str, str]:
    """The settings that count only before the JVM starts."""
    archive = f' "-XX:SharedArchiveFile={CLASS_ARCHIVE}"' if CLASS_ARCHIVE.exists() else ""
    return {
        "spark.driver.memory": f"{min(max((os.cpu_count() or 1) // 2, 2), 16)}g",
        "spark.driver.extraJavaOptions": JAVA_OPTIONS + archive + (" -XX:TieredStopAtLevel=1" if small_data else ""),
        "spark.driver.extraClassPath": f"{PACKAGES['delta'].folder}/*",
    }


def _is_in_process(master: str) -> bool:
    return bool(re.match(r"local($|\[)", master))


def _is_on_this_machine(master: str) -> bool:
    return bool(re.match(rf"local|spark://(localhost|{re.escape(_LOOPBACK)}):", master))


def _defaults(master: str) -> dict[str, str]:
    defaults = dict(_EVERYWHERE)
    if _is_on_this_machine(master):
        defaults |= {
            "spark.driver.host": _LOOPBACK,
            "spark.driver.bindAddress": _LOOPBACK,
            "spark.ui.enabled": "false",
            "spark.driver.maxResultSize": "0",
            "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
        }
    return defaults


def _jars(settings: Mapping[str, str]) -> list[Path]:
    names = re.findall(r"[^,\s]+", settings.get(PACKAGES_KEY, "delta"))
    for name in set(names) - PACKAGES.keys():
        raise InputError(f"{PACKAGES_KEY}: unknown package '{name}'; {suggest(name, PACKAGES)}")
    return [jar for name in names for jar in PACKAGES[name].jars(settings)]


def _launch_jvm(settings: Mapping[str, str]) -> None:
    from pyspark import SparkConf, SparkContext
    from pyspark.errors import PySparkRuntimeError
    from pyspark.java_gateway import launch_gateway

    _jars(settings)
    os.environ.update(java_environment(), SPARK_HOME=spark_home())
    if _is_on_this_machine(settings["spark.master"]):
        os.environ.setdefault("SPARK_LOCAL_IP", _LOOPBACK)
    # Anyone can read a command line, so it gets only what the launcher acts on.
    launcher_keys = ("spark.master", *LAUNCHER_KEYS)
    early = jvm_settings() | {key: value for key, value in settings.items() if key.startswith(launcher_keys)}
    early["spark.ui.showConsoleProgress"] = "false"
    with TemporaryFile("w+", errors="replace") as log:
        is_quiet = _is_in_process(settings["spark.master"]) and "spark.log.level" not in settings
        output = {"stdout": log, "stderr": log} if is_quiet else {}
        try:
            gateway = launch_gateway(SparkConf(loadDefaults=False).setAll(list(early.items())), output)
        except PySparkRuntimeError:
            log.seek(0)
            causes = [line.strip() for line in log if line.strip() and not line.startswith(("\t", "WARNING"))]
            raise InputError(" ".join([_NO_START, *causes[:1]])) from None
    SparkContext._ensure_initialized(gateway=gateway)


def _add_jars(conf: "SparkConf") -> None:
    """Do what `--jars` would have done, so that a plain `spark-submit` needs no options."""
    from pyspark import SparkContext

    jars = [jar.as_uri() for jar in _jars(dict(conf.getAll()))]
    jvm: Any = SparkContext._jvm
    loader = jvm.Thread.currentThread().getContextClassLoader()
    for jar in jars:
        loader.addURL(jvm.java.net.URL(jar))
    if not _is_in_process(conf.get("spark.master") or ""):
        named = [jar for jar in (conf.get("spark.jars") or "").split(",") if jar]
        by_name = {jar.rpartition("/")[2]: jar for jar in [*jars, *named]}
        conf.set("spark.jars", ",".join(by_name.values()))
