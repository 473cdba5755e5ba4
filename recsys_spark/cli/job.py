"""What the files in jobs/ call: one stage, under spark-submit."""

from argparse import ArgumentParser, Namespace

from recsys_spark.cli.main import exit_status
from recsys_spark.cli.options import add_run, pipeline_of, run_of
from recsys_spark.errors import InputError
from recsys_spark.stages.graph import STAGES, run_stage


def job(name: str) -> int:
    stage = next(stage for stage in STAGES if stage.name == name)
    parser = ArgumentParser(description=f"The {name} stage. Without --run-id, it continues the latest ingest.")
    add_run(parser)
    if stage.per_model:
        parser.add_argument("--model", help="only this one (default: all)")

    def execute(arguments: Namespace) -> None:
        from recsys_spark.stages.run import latest_run_id

        pipeline = pipeline_of(arguments)
        if stage.after and arguments.run_id is None:
            arguments.run_id = latest_run_id(pipeline)
            if arguments.run_id is None:
                raise InputError("this warehouse has no run to continue; run the ingest job first")
        run_stage(run_of(arguments, pipeline), name, getattr(arguments, "model", None))

    return exit_status(execute, parser.parse_args())
