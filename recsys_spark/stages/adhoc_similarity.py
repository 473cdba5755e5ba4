"""Neighbours along one path, straight from the inputs to a Delta table. Nothing is trained or published."""

from recsys_spark.location import Location
from recsys_spark.stages.graph import run_stage
from recsys_spark.stages.run import Run


def adhoc_similarity(run: Run, out: Location) -> None:
    """Write the paths of `run.pipeline.similar` to `out`, and remove the run's own files."""
    run.publishes = False
    try:
        for stage in ("ingest", "similarity"):
            run_stage(run, stage)
        writer = run.spark.read.parquet(str(run.staged("similar"))).write.format("delta")
        writer.mode("overwrite").option("overwriteSchema", True).save(str(out))
    finally:
        run.scratch.delete()
        run.folder.delete()
