"""Run every stage and publish the lists.

Exit status: 0 published, 2 bad pipeline file or input, 3 refused by the quality gate, 1 anything else.
"""

from argparse import ArgumentParser, Namespace

from recsys_spark.cli.options import add_run, run_of


def configure(parser: ArgumentParser) -> None:
    add_run(parser)


def execute(arguments: Namespace) -> None:
    from recsys_spark.stages.graph import run_all

    run_all(run_of(arguments))
