"""Every stage and model at three sizes of made-up data, through `run`, spark-submit and the Python API."""

import os
import shutil
import sys
import tomllib
from functools import partial
from pathlib import Path

import tomli_w

from benchmarks.harness import PROGRAM, Options, call, print_table, task_seconds, timed
from recsys_spark.api import Recommender
from recsys_spark.models.registry import KINDS
from recsys_spark.session import start_spark
from recsys_spark.stages.graph import STAGES
from recsys_spark.synthetic import write_dataset

SIZES = {"100k": (4_000, 3_000, 100_000), "1M": (25_000, 15_000, 1_000_000), "10M": (150_000, 40_000, 10_000_000)}
"""Users, items and ratings."""
_ALS = {"als": {"kind": "als"}}


def _variant(original: Path, name: str, **tables: object) -> Path:
    file = original.with_name(f"{name}.toml")
    shutil.rmtree(original.with_name(name), ignore_errors=True)
    file.write_text(tomli_w.dumps(tomllib.loads(original.read_text()) | {"warehouse": name, **tables}))
    return file


def _submit(file: Path) -> None:
    os.environ["PATH"] = f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["PYSPARK_PYTHON"] = sys.executable
    for stage in STAGES:
        call("spark-submit", Path(__file__).parents[1] / "jobs" / f"{stage.name}.py", file)


def _notebook(folder: Path) -> None:
    ratings = start_spark("benchmarks", {}).read.parquet(str(folder / "ratings.parquet"))
    with Recommender.fit(ratings, models=_ALS) as recommender:
        recommender.recommend().count()


def measure(options: Options) -> None:
    seconds: dict[str, dict[str, float]] = {}
    for size, (users, items, ratings) in SIZES.items():
        if ratings > options.share * 10_000_000:
            break
        original = write_dataset(options.work / f"shop-{size}", users, items, ratings, seed=1)
        every = {kind: {"kind": kind} for kind in KINDS}
        file = _variant(original, "every", models=every, evaluation={"blend": False})
        call(PROGRAM, "run", file, "--force")
        found = task_seconds(file.with_name("every"))
        found["als: run"], _ = timed(partial(call, PROGRAM, "run", _variant(original, "one", models=_ALS)))
        found["als: spark-submit"], _ = timed(partial(_submit, _variant(original, "jobs", models=_ALS)))
        start_spark("benchmarks", {})
        found["als: Python, ratings only"], _ = timed(partial(_notebook, original.parent))
        seconds[size] = found
        print(f"{size} is done", file=sys.stderr)
    rows = ([task, *(f"{each[task]:.1f}" for each in seconds.values())] for task in seconds["100k"])
    print_table(["Seconds", *seconds], rows)
