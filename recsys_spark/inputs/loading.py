"""Hands a list of files to Spark."""

import re

from pyspark.sql import Column, DataFrame, DataFrameReader
from pyspark.sql import functions as F

from recsys_spark.errors import InputError
from recsys_spark.inputs.files import File, Files
from recsys_spark.location import Location


def spark_path(place: Location) -> str:
    """A local path stays local even where Spark's default file system is HDFS."""
    return f"file://{place}" if place.is_local else re.sub(r"^s3://", "s3a://", place.uri)


def load_files(reader: DataFrameReader, files: Files, members: list[File]) -> DataFrame:
    """Exactly `members`, so that the rows are those of the recorded version."""
    if hidden := [file for file in members if file.location.name.startswith((".", "_"))]:
        raise InputError(f"Spark skips files whose names start with _ or a dot; rename {hidden[0].location}")
    folder = files.folder
    if folder and all("=" in file.location.uri.removeprefix(folder.uri).rpartition("/")[0] for file in members):
        reader = reader.option("basePath", spark_path(folder))
    return reader.load([re.sub(r"([\\*?\[\]{}])", r"\\\1", spark_path(file.location)) for file in members])


def origin_of(members: list[File]) -> Column:
    return F.lit(members[0].location.name) if len(members) == 1 else F.col("_metadata.file_name")
