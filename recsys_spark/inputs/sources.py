"""Opens any source as a `Table`, with no Spark job where the format allows."""

import re
from datetime import UTC, datetime
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from recsys_spark.config.inputs import TEXT_SETTINGS, Source
from recsys_spark.errors import InputError
from recsys_spark.inputs.files import Files, find_files
from recsys_spark.inputs.head import BLANKS, read_start
from recsys_spark.inputs.loading import load_files, origin_of, spark_path
from recsys_spark.inputs.table import BROKEN, ORIGIN, Table, column
from recsys_spark.inputs.text import open_text
from recsys_spark.location import Location

_PLAIN_TYPES = {pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.bool_(), pa.string(), pa.large_string()}


def open_source(spark: SparkSession, source: Source, as_of: datetime) -> Table:
    if source.path is None:
        title = source.table or "the query"
        frame = _open_sql(spark, source, as_of)
        modified = _last_change(frame) if source.max_age else None
        return Table(_marked(frame, F.lit(title)), title, modified=modified)
    files = find_files(source.path, source.format)
    if files.format == "csv":
        return open_text(spark, source, files)
    if idle := source.changed(*TEXT_SETTINGS):
        raise InputError(f"{idle[0]} applies only to delimited text, and {source.path} is {files.format}; remove it")
    opener = {"delta": _open_delta, "json": _open_json, "parquet": _open_parquet}[files.format]
    return Table(opener(spark, source, files), source.path, files.version, files.modified)


def _marked(frame: DataFrame, origin: Column) -> DataFrame:
    unbroken = {} if BROKEN in frame.columns else {BROKEN: F.lit(None).cast("string")}
    return frame.withColumns({ORIGIN: origin, **unbroken})


def _last_change(frame: DataFrame) -> datetime | None:
    files = (Location.of(re.sub(r"^file:/+", "/", unquote(uri))) for uri in frame.inputFiles())
    return max(filter(None, (file.modified() for file in files)), default=None)


def with_as_of(sql: str, as_of: datetime, zone: str = "Z") -> str:
    """`:as_of` as a literal, made from a datetime and never from text. JDBC and Delta's parser bind no parameters."""
    moment = f"TIMESTAMP '{as_of.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}{zone}'"
    return re.sub(r"""('[^']*'|"[^"]*")|(?<!:):as_of\b""", lambda match: match[1] or moment, sql)


def _open_sql(spark: SparkSession, source: Source, as_of: datetime) -> DataFrame:
    if source.url is None and source.query:
        return spark.sql(with_as_of(source.query, as_of))
    if source.url is None:
        return spark.read.options(**source.options).table(str(source.table))
    # Without a fetch size, PostgreSQL's driver holds the whole result in memory.
    options = {"url": source.url, "fetchsize": "10000"}
    if source.url.startswith("jdbc:postgresql:"):
        options["driver"] = "org.postgresql.Driver"
    if source.query:
        options["query"] = with_as_of(source.query, as_of, zone="")
    else:
        options["dbtable"] = str(source.table)
    return spark.read.format("jdbc").options(**{**options, **source.options}).load()


def _open_delta(spark: SparkSession, source: Source, files: Files) -> DataFrame:
    place = Location.of(str(source.path))
    reader = spark.read.format("delta").options(**{"versionAsOf": files.version, **source.options})
    return _marked(reader.load(spark_path(place)), F.lit(place.name))


def _open_json(spark: SparkSession, source: Source, files: Files) -> DataFrame:
    is_one_array = read_start(files.members[0], 1024).lstrip(BLANKS.encode()).startswith(b"[")
    options = {"columnNameOfCorruptRecord": BROKEN, "multiLine": is_one_array, **source.options}
    frame = load_files(spark.read.format("json").options(**options), files, files.members)
    if not set(frame.columns) - {BROKEN}:
        raise InputError(f"{source.path} has no JSON objects; write one on each line, in UTF-8")
    return _marked(frame, origin_of(files.members))


def _open_parquet(spark: SparkSession, source: Source, files: Files) -> DataFrame:
    first = files.members[0].location
    system, path = first.resolve()
    try:
        footer = pq.read_metadata(path, filesystem=system)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{first} cannot be read as Parquet: {error}") from None
    if len(files.members) == 1 and not footer.num_rows:
        raise InputError(f"{first} has no rows")

    reader = spark.read.format("parquet").options(**source.options)
    schema = footer.schema.to_arrow_schema()
    if set(schema.types) <= _PLAIN_TYPES and not source.options:
        reader = reader.schema(from_arrow_schema(schema))  # saves the job in which Spark would read the same footer
    # pandas writes times in nanoseconds, which Spark reads only as plain numbers.
    in_nanoseconds = [leaf.path for leaf in footer.schema if "nanoseconds" in str(leaf.logical_type)]
    if in_nanoseconds:
        spark.conf.set("spark.sql.legacy.parquet.nanosAsLong", "true")
    frame = _marked(load_files(reader, files, files.members), origin_of(files.members))
    times = [name for name, kind in frame.dtypes if name in in_nanoseconds and kind == "bigint"]
    micros = {name: F.timestamp_micros(F.call_function("div", column(name), F.lit(1000))) for name in times}
    return frame.withColumns(micros) if micros else frame
