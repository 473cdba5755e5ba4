"""Make up a small shop, run every stage on it, and show the lists."""

import shlex
from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

from recsys_spark.cli import show
from recsys_spark.config.load import load_pipeline
from recsys_spark.errors import InputError

_HOW_TO_QUERY = """\
The lists are Delta tables in {warehouse}. To query them:

  recsys-spark show {file} USER
  recsys-spark status {file}

  Spark SQL  SELECT * FROM delta.`{table}` WHERE rank <= 3
  pandas     deltalake.DeltaTable({table!r}).to_pandas()
  Polars     polars.read_delta({table!r})

For your own data: recsys-spark init FILES"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")


def execute(arguments: Namespace) -> None:
    from recsys_spark.stages.graph import run_all
    from recsys_spark.stages.run import Run

    file = write_demo(arguments.folder)
    pipeline = load_pipeline(file)
    print(f"Running {file} on a made-up shop", flush=True)
    run_all(Run.open(pipeline, as_of=datetime.now(UTC)))

    print()
    parser = ArgumentParser()
    show.configure(parser)
    show.execute(parser.parse_args([str(file.absolute())]))
    table = f"{pipeline.warehouse}/recommendations"
    print(_HOW_TO_QUERY.format(warehouse=pipeline.warehouse, file=shlex.quote(str(file)), table=table))


def write_demo(folder: Path) -> Path:
    """Write the data and, unless it is there already, the pipeline file. Returns the latter."""
    from recsys_spark.synthetic import write_dataset

    file = folder / "demo.toml"
    if not file.exists():
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} is in use; name a new or empty folder for the demo")
        folder.mkdir(parents=True, exist_ok=True)
        file.write_text(files("recsys_spark").joinpath("demo.toml").read_text())
    write_dataset(folder / "data").unlink()
    return file
