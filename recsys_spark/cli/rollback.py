"""Make an earlier release live again, without the users erased and the items withdrawn since."""

import argparse

from recsys_spark.cli.options import add_pipeline, pipeline_of
from recsys_spark.errors import InputError
from recsys_spark.location import Location


def configure(parser: argparse.ArgumentParser) -> None:
    add_pipeline(parser)
    parser.add_argument("--to", metavar="RUN_ID", help="a kept release; by default, the one before the live one")
    parser.add_argument("--hold", action="store_true", help="refuse later runs until the hold is lifted")
    parser.add_argument("--restore-items", action="store_true", help="also bring back items withdrawn since")
    parser.add_argument("--lift-hold", action="store_true", help="change no table, and let runs publish again")


def execute(arguments: argparse.Namespace) -> None:
    from recsys_spark.warehouse.undo import lift_hold, roll_back

    warehouse = Location.of(pipeline_of(arguments).warehouse)
    if arguments.lift_hold:
        if arguments.to or arguments.hold or arguments.restore_items:
            raise InputError("--lift-hold rolls nothing back; pass it alone")
        print(f"{lift_hold(warehouse).run_id} is no longer held. The next run may replace it.")
        return
    release = roll_back(warehouse, arguments.to, arguments.hold, arguments.restore_items)
    then = "It is held until `rollback --lift-hold`." if arguments.hold else "The next run may replace it."
    print(f"{release.run_id}, as of {release.as_of:%Y-%m-%d %H:%M} UTC, is live. {then}")
