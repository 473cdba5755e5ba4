"""Delete the runs, reports and files that [retention] no longer keeps, and compact the tables."""

import argparse

from recsys_spark.cli.options import add_pipeline, pipeline_of
from recsys_spark.errors import UserError
from recsys_spark.location import Location


def configure(parser: argparse.ArgumentParser) -> None:
    add_pipeline(parser)
    parser.add_argument("--dry-run", action="store_true", help="only say which runs would be deleted")


def execute(arguments: argparse.Namespace) -> None:
    from recsys_spark.warehouse.retention import prune

    pipeline = pipeline_of(arguments)
    scratch = Location.of(pipeline.engine.scratch) if pipeline.engine.scratch else None
    pruning = prune(Location.of(pipeline.warehouse), pipeline.retention, scratch, arguments.dry_run)
    runs = ", ".join(folder.name for folder in pruning.runs) or "none"
    print(f"Runs {'to delete' if arguments.dry_run else 'deleted'}: {runs}")
    if pruning.blocked_by:
        raise UserError(
            f"the models of the live release {pruning.blocked_by} still hold ids that were erased more than "
            "retention.erased_days ago; publish a new release, then prune again"
        )
