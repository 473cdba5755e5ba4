"""Compare the models on held-out data, and publish nothing."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from recsys_spark.cli.options import add_as_of, add_spark, run_of
from recsys_spark.errors import InputError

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
    add_spark(parser)
    add_as_of(parser)
    parser.add_argument("--test", metavar="FILE", help="ratings saved like the input's, in place of a holdout")
    parser.add_argument("--pin", metavar="FILE", type=Path, help="write a pipeline file that pins every choice")


def execute(arguments: Namespace) -> None:
    from recsys_spark.stages.comparing import compare

    if arguments.pin and arguments.pin.exists():
        raise InputError(f"--pin {arguments.pin} exists already; choose another name")
    evaluation, pinned = compare(run_of(arguments), arguments.test)
    _print(evaluation)
    if arguments.pin:
        arguments.pin.write_bytes(pinned)


def _print(evaluation: "Evaluation") -> None:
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
