"""Compares models without publishing."""

from recsys_spark.errors import InputError
from recsys_spark.location import Location
from recsys_spark.stages.graph import run_stage
from recsys_spark.stages.manifest import Evaluation
from recsys_spark.stages.run import Run


def compare(run: Run, test: str | None = None) -> tuple[Evaluation, bytes]:
    """The evaluation of a new run, and the pipeline file that pins its choices. Leaves nothing in the warehouse.

    `test` is a file saved like the ratings input, which takes the place of the holdout.
    """
    if run.pipeline.ratings is None:
        raise InputError("there is nothing to evaluate without a [ratings] input")
    run.publishes = run.fits_full_view = False
    if test:
        elsewhere = {"path": str(Location.of(test)), "table": None, "query": None, "url": None}
        run.test = run.pipeline.ratings.model_copy(update=elsewhere)
    try:
        for stage in ("ingest", "train", "evaluate"):
            run_stage(run, stage)
        if not run.evaluation().metrics:
            raise InputError("nothing relevant is held out, so there is nothing to compare")
        return run.evaluation(), (run.folder / "pinned.toml").read().to_pybytes()
    finally:
        run.folder.delete()
