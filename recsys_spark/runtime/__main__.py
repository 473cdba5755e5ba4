"""`python -m recsys_spark.runtime`: fetch Java and Delta now, and record Spark's classes so that it starts faster."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark import SparkContext
from pyspark.sql import SparkSession

from recsys_spark.errors import UserError
from recsys_spark.runtime.java import java_environment
from recsys_spark.session import CLASS_ARCHIVE, JAVA_OPTIONS, start_spark


def _exercise(spark: SparkSession, folder: str) -> None:
    """Load the classes that a run does."""
    rows = spark.range(9).selectExpr("cast(id as string) user", "id item", "to_json(struct(id)) row", "1.0d score")
    for kind in ("csv", "parquet"):
        rows.write.format(kind).save(f"{folder}/{kind}")
        rows = spark.read.format(kind).schema(rows.schema).load(f"{folder}/{kind}")
    rows.mapInArrow(lambda batches: batches, rows.schema).groupBy("user").count().join(rows, "user").toArrow()
    spark.sparkContext.parallelize(range(2)).map(str).collect()
    for mode in ("append", "overwrite"):
        rows.write.format("delta").mode(mode).save(f"{folder}/delta")
    spark.read.format("delta").load(f"{folder}/delta").orderBy("user").collect()


def _record_classes() -> None:
    CLASS_ARCHIVE.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=CLASS_ARCHIVE.parent) as folder:
        draft = Path(folder, CLASS_ARCHIVE.name)
        options = f'{JAVA_OPTIONS} -XX:TieredStopAtLevel=1 "-XX:ArchiveClassesAtExit={draft}"'
        spark = start_spark("set-up", {"spark.driver.extraJavaOptions": options}, "local[1]")
        _exercise(spark, folder)
        spark.stop()
        jvm = SparkContext._gateway.proc  # type: ignore[union-attr]
        jvm.communicate()  # it exits, and writes the archive, when its input closes
        if draft.exists():  # not every JVM can
            draft.replace(CLASS_ARCHIVE)


def main() -> None:
    if (home := java_environment().get("JAVA_HOME")) and sys.prefix != sys.base_prefix:
        link = Path(sys.prefix, "bin", "java")  # for spark-submit, wherever this environment is active
        link.unlink(missing_ok=True)
        link.symlink_to(Path(home, "bin", "java"))
    print("Recording Spark's classes for a faster start", file=sys.stderr)
    _record_classes()


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(str(error))
