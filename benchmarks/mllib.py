"""Spark's own ALS, at its best: native OpenBLAS, cached input, and a block for each core.

Run as a script, it is the plain job that a team would otherwise write: fit, and write top-10 lists to Delta.
"""

import ctypes.util
import os
import sys
import tempfile

import numpy as np
from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from benchmarks.harness import timed
from recsys_spark.session import JAVA_OPTIONS, start_spark


def mllib_session() -> SparkSession:
    library = ctypes.util.find_library("openblas")
    if library is None:
        sys.exit("MLlib would run without native BLAS; install OpenBLAS (Debian: libopenblas0) first")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the JVM, as Spark's guide advises: its tasks are the threads
    native = f"-Ddev.ludovic.netlib.blas.nativeLib={library} -Ddev.ludovic.netlib.lapack.nativeLib={library}"
    settings = {"spark.driver.memory": "10g", "spark.driver.extraJavaOptions": f"{JAVA_OPTIONS} {native}"}
    spark = start_spark("benchmarks", settings)
    del os.environ["OPENBLAS_NUM_THREADS"]
    if "JNI" not in (blas := spark._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName()):
        sys.exit(f"MLlib loaded {blas}, not native OpenBLAS")
    spark.sparkContext.setCheckpointDir(tempfile.mkdtemp())
    return spark


def _als(spark: SparkSession, implicit: bool, rank: int, iterations: int, regularisation: float, alpha: float) -> ALS:
    cores = spark.sparkContext.defaultParallelism
    return ALS(
        rank=rank,
        maxIter=iterations,
        regParam=regularisation,
        implicitPrefs=implicit,
        alpha=alpha,
        numUserBlocks=cores,
        numItemBlocks=cores,
        seed=0,
    )


def fit_mllib(
    spark: SparkSession,
    frame: DataFrame,
    implicit: bool,
    rank: int,
    iterations: int,
    regularisation: float,
    alpha: float,
) -> tuple[float, np.ndarray, np.ndarray]:
    """The seconds that fitting took, and the user and item factors, by id."""
    frame = (frame if "rating" in frame.columns else frame.withColumn("rating", F.lit(1.0))).cache()
    frame.count()
    seconds, model = timed(lambda: _als(spark, implicit, rank, iterations, regularisation, alpha).fit(frame))
    frame.unpersist()
    factors = []
    for side in (model.userFactors, model.itemFactors):
        table = side.toArrow()
        ids = table["id"].to_numpy()
        factors.append(np.zeros((ids.max() + 1, rank), np.float32))
        factors[-1][ids] = table["features"].combine_chunks().flatten().to_numpy().reshape(-1, rank)
    return seconds, *factors


def plain_job(source: str, out: str, rank: str, iterations: str, regularisation: str, alpha: str) -> None:
    spark = mllib_session()
    ratings = spark.read.parquet(source).withColumn("rating", F.lit(1.0)).cache()
    model = _als(spark, True, int(rank), int(iterations), float(regularisation), float(alpha)).fit(ratings)
    lists = model.recommendForAllUsers(10).select("user", F.posexplode("recommendations"))
    lists.select("user", (F.col("pos") + 1).alias("rank"), "col.*").write.format("delta").mode("overwrite").save(out)


if __name__ == "__main__":
    plain_job(*sys.argv[1:])
