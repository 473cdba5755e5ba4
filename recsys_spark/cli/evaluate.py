"""Compare the models on held-out data, and publish nothing."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from recsys_spark.cli.options import add_run, run_of
from recsys_spark.errors import InputError
from recsys_spark.location import Location

if TYPE_CHECKING:
    from recsys_spark.stages.manifest import Evaluation

_COLUMNS = {
    "nDCG": ("all", "ndcg"),
    "against best": ("all", "ndcg_against_best"),
    "recall": ("all", "recall"),
    "sparse nDCG": ("sparse", "ndcg"),
    "coverage": ("all", "coverage"),
    "RMSE": ("all", "rmse"),
}


def configure(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--test", metavar="FILE", help="ratings saved like the input's, in place of a holdout")
    parser.add_argument("--pin", metavar="FILE", type=Path, help="write a pipeline file that pins every choice")


def execute(arguments: Namespace) -> None:
    from recsys_spark.stages.graph import run_stage

    if arguments.pin and arguments.pin.exists():
        raise InputError(f"--pin {arguments.pin} exists already; choose another name")
    arguments.run_id = None  # its folder is deleted afterwards, so it must be a new one
    run = run_of(arguments)
    run.publishes = run.fits_full_view = False
    if run.pipeline.ratings is None:
        raise InputError("there is nothing to evaluate without a [ratings] input")
    if arguments.test:
        elsewhere = {"path": str(Location.of(arguments.test)), "table": None, "query": None, "url": None}
        run.test = run.pipeline.ratings.model_copy(update=elsewhere)
    try:
        for stage in ("ingest", "train", "evaluate"):
            run_stage(run, stage)
        _print(run.evaluation())
        if arguments.pin:
            arguments.pin.write_bytes((run.folder / "pinned.toml").read())
    finally:
        run.folder.delete()


def _print(evaluation: "Evaluation") -> None:
    if not evaluation.metrics:
        raise InputError("nothing relevant is held out, so there is nothing to compare")
    cells = {
        (row.model, row.segment, row.metric): f"{row.value:.4f}" + (f" ±{row.stderr:.4f}" if row.stderr else "")
        for row in evaluation.metrics
    }
    models = dict.fromkeys(row.model for row in evaluation.metrics)
    rows = [[model, *(cells.get((model, *column), "") for column in _COLUMNS.values())] for model in models]
    rows.insert(0, [f"k = {evaluation.k}", *_COLUMNS])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    print(f"\nLists would use {evaluation.best}. 'against best' is paired by user; ± is one standard error.")
    for relation, gain in evaluation.relation_gains.items():
        print(f"{relation} adds {gain:+.4f} nDCG to the blend")
