"""Parquet to Delta in one process: our `run`, which also evaluates, against a script that only fits and writes."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w

from benchmarks.als import ALPHA, ITERATIONS, RANK
from benchmarks.dataframe import MODELS, mllib_regularisation
from benchmarks.harness import PROGRAM, Options, Result, call, timed


def measure(options: Options) -> Iterator[Result]:
    for shape in options.shapes:
        source = options.parquet(shape)
        with TemporaryDirectory() as folder:
            file = Path(folder, "pipeline.toml")
            file.write_text(tomli_w.dumps({"warehouse": "ours", "ratings": {"path": str(source)}, "models": MODELS}))
            ours, _ = timed(partial(call, PROGRAM, "run", file))
            settings = RANK, ITERATIONS, mllib_regularisation(options.matrix(shape)), ALPHA
            theirs, _ = timed(
                partial(call, sys.executable, "-m", "benchmarks.mllib", source, f"{folder}/theirs", *settings)
            )
        yield Result("Whole run, Parquet to Delta", shape, "MLlib script", ours, theirs)
