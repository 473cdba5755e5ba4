"""The arguments that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from datetime import UTC, datetime
from re import fullmatch
from typing import TYPE_CHECKING

from recsys_spark.config.load import load_pipeline
from recsys_spark.config.pipeline import Pipeline

if TYPE_CHECKING:
    from recsys_spark.stages.run import Run


def add_pipeline(parser: ArgumentParser) -> None:
    parser.add_argument("file", help="the pipeline file")
    parser.add_argument("--warehouse", help="in place of the file's")


def pipeline_of(arguments: Namespace) -> Pipeline:
    return load_pipeline(arguments.file, arguments.warehouse)


def add_spark(parser: ArgumentParser) -> None:
    add_pipeline(parser)
    parser.add_argument("--master", help="a Spark master URL (default: Spark's own setting, or this machine)")
    parser.set_defaults(as_of=None, run_id=None, force=False)


def add_as_of(parser: ArgumentParser) -> None:
    parser.add_argument("--as-of", type=_moment, metavar="TIME", help="ignore later rows (ISO 8601; default: now)")


def add_run(parser: ArgumentParser) -> None:
    add_spark(parser)
    add_as_of(parser)
    parser.add_argument("--run-id", type=_run_id, help="name the run, or resume the one of this name")
    parser.add_argument("--force", action="store_true", help="publish even if the gate refuses")


def run_of(arguments: Namespace, pipeline: Pipeline | None = None) -> "Run":
    from recsys_spark.stages.run import Run

    return Run.open(
        pipeline or pipeline_of(arguments), arguments.run_id, arguments.as_of, arguments.master, force=arguments.force
    )


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"'{text}' is not an ISO 8601 time, such as 2027-01-31T02:00") from None
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _run_id(text: str) -> str:
    if not fullmatch(r"[A-Za-z0-9][\w.-]{0,199}", text):
        raise ArgumentTypeError("a run id has letters, digits, '.', '-' and '_', and starts with a letter or digit")
    return text
