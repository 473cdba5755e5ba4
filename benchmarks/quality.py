"""The lists and predictions of each real data set's minimal pipeline file, by the outside scorer."""

import json
import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import PROGRAM, Options, call, print_table, timed

SETS = ("filmtrust", "ciao", "yelp", "amazon-by-time", "gowalla")


def warehouse_of(options: Options, name: str) -> Path:
    return options.work / "quality" / name


def _rows(options: Options) -> Iterator[list[object]]:
    for name in SETS:
        data, warehouse = options.shared / "data" / name, warehouse_of(options, name)
        shutil.rmtree(warehouse, ignore_errors=True)
        pipeline = data / "pipeline.toml", "--warehouse", warehouse
        score = partial(call, sys.executable, options.shared / "score.py")
        k = 20 if name == "gowalla" else 10
        first, _ = timed(partial(call, PROGRAM, "run", *pipeline))
        lists = json.loads(score("lists", data, warehouse / "recommendations", "--k", k))
        if lists["users_without_list"] or lists["seen_items_listed"]:
            raise RuntimeError(f"{name}: {lists}")
        rmse = ""
        if name != "gowalla":
            out = warehouse.with_name(f"{name}-predictions")
            call(PROGRAM, "predict", *pipeline, "--pairs", data / "test.csv.gz", "--out", out)
            rmse = f"{json.loads(score('ratings', data, out))['rmse']:.4f}"
        second = f"{timed(partial(call, PROGRAM, 'run', *pipeline))[0]:.0f}" if name in ("ciao", "yelp") else ""
        figures = [f"{lists[key]:.4f}" for key in ("ndcg", "ndcg_stderr", "ndcg_sparse_users", "recall")]
        yield [name, k, *figures, rmse, f"{first:.0f}", second]


def measure(options: Options) -> None:
    header = "Data", "k", "nDCG", "±", "nDCG, sparse users", "Recall", "RMSE", "First run, s", "Next night, s"
    print_table(header, _rows(options))
