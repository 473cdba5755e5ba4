"""Find every object's neighbours along any meta path, into a Delta table of your own. Publishes nothing."""

from argparse import ArgumentParser, Namespace
from typing import get_args

from recsys_spark.cli.options import add_spark, pipeline_of, run_of
from recsys_spark.config.similar import Measure, SimilarSettings

_OPTIONS = ("path", "measure", "k", "shrinkage", "prune")


def configure(parser: ArgumentParser) -> None:
    add_spark(parser)
    parser.add_argument("--path", required=True, help="such as author-paper-venue-paper-author")
    parser.add_argument("--measure", choices=get_args(Measure), help="default: pathsim for a round trip, else hetesim")
    parser.add_argument(
        "--k", type=int, help=f"neighbours for each (default: {SimilarSettings.model_fields['k'].default})"
    )
    parser.add_argument("--shrinkage", type=float, help="added to the measure's denominator")
    parser.add_argument("--prune", type=int, metavar="N", help="follow at most N links from any node (default: exact)")
    parser.add_argument("--out", required=True, metavar="DIR", help="the Delta table to write or replace")


def execute(arguments: Namespace) -> None:
    from recsys_spark.stages.adhoc_similarity import adhoc_similarity
    from recsys_spark.stages.similarity import check_similar
    from recsys_spark.stages.staging import output_location

    given = {name: value for name in _OPTIONS if (value := getattr(arguments, name)) is not None}
    pipeline = pipeline_of(arguments).model_copy(update={"similar": {"paths": SimilarSettings.parse(given, "paths")}})
    check_similar(pipeline)
    out = output_location(arguments.out, pipeline)
    adhoc_similarity(run_of(arguments, pipeline), out)
