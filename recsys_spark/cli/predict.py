"""Predict ratings for given pairs from the live release, into a Delta table."""

from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime

from recsys_spark.cli.options import add_spark, pipeline_of, run_of
from recsys_spark.config.inputs import RatingsInput
from recsys_spark.errors import InputError
from recsys_spark.location import Location


def configure(parser: ArgumentParser) -> None:
    add_spark(parser)
    parser.add_argument("--pairs", required=True, metavar="FILE", help="with the columns user and item")
    parser.add_argument("--out", required=True, metavar="DIR", help="the Delta table to write or replace")
    parser.add_argument("--model", help="default: the release's best rating predictor")


def execute(arguments: Namespace) -> None:
    from pyspark.sql import functions as F

    from recsys_spark.inputs.reading import read_pairs, reading_errors
    from recsys_spark.stages.predict import predict
    from recsys_spark.stages.staging import output_location
    from recsys_spark.warehouse.releases import live_release

    pipeline = pipeline_of(arguments)
    out = output_location(arguments.out, pipeline)
    arguments.run_id = live_release(Location.of(pipeline.warehouse))
    if arguments.run_id is None:
        raise InputError(f"{pipeline.warehouse} has no live release; run `recsys-spark run` first")
    run = run_of(arguments, pipeline)
    source = RatingsInput(path=str(Location.of(arguments.pairs)), columns={"rating": "", "weight": "", "time": ""})
    rows = read_pairs(run.spark, "--pairs", source, datetime.now(UTC)).frame
    with reading_errors("--pairs"):
        if bad := rows.where(F.col("reject").isNotNull()).first():
            raise InputError(f"--pairs: {bad.reject}")
        pairs = rows.select(F.col("source").alias("user"), F.col("target").alias("item"))
        writer = predict(run, pairs, arguments.model).write.format("delta")
        writer.mode("overwrite").option("overwriteSchema", True).save(str(out))
