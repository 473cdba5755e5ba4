"""The one description of the stages, which both `run` and the Airflow DAG follow. Light to import."""

import logging
import time
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from recsys_spark.errors import InputError, suggest
from recsys_spark.secrets import redact
from recsys_spark.stages.manifest import TaskRecord

if TYPE_CHECKING:
    from recsys_spark.stages.run import Run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stage:
    name: str
    """Also its function, and its file in jobs/."""
    module: str
    after: tuple[str, ...] = ()
    per_model: bool = False


STAGES = (
    Stage("ingest", "ingest"),
    Stage("similarity", "similarity", after=("ingest",)),
    Stage("circles", "circles", after=("ingest",)),
    Stage("train", "train", after=("similarity", "circles"), per_model=True),
    Stage("embeddings", "similarity", after=("train",)),
    Stage("evaluate", "evaluate", after=("train",)),
    Stage("recommend", "recommend", after=("evaluate",)),
    Stage("publish", "publish", after=("embeddings", "recommend")),
)
_BY_NAME = {stage.name: stage for stage in STAGES}


def run_all(run: "Run") -> None:
    """Every stage, in order. Tasks that this run id has finished are skipped, so this also resumes."""
    for stage in STAGES:
        run_stage(run, stage.name)


def run_stage(run: "Run", name: str, model: str | None = None) -> None:
    """One stage: for `model` alone if given, where the stage has a task per model."""
    stage = _BY_NAME[name]
    if stage.after and not (run.folder / "manifest.json").exists():
        raise InputError(f"run {run.run_id} has not been ingested; run the ingest job first, with the same --run-id")
    if not stage.per_model:
        _run_task(run, stage)
    elif model is not None and model not in run.manifest.models:
        raise InputError(f"unknown model '{model}'; {suggest(model, run.manifest.models)}")
    else:
        for each in [model] if model else run.manifest.models:
            _run_task(run, stage, each)


def _run_task(run: "Run", stage: Stage, *model: str) -> None:
    task = ".".join([stage.name, *model])
    record = run.folder / "done" / f"{task}.json"
    if record.exists():
        log.info("%s was done before", task)
        return
    started = time.perf_counter()
    run.begin(task)
    try:
        getattr(import_module(f"recsys_spark.stages.{stage.module}"), stage.name)(run, *model)
    except Exception as error:
        if run.publishes:
            import_module("recsys_spark.stages.publish").record_failure(run, error)
        raise
    done = TaskRecord(seconds=time.perf_counter() - started, notes=[redact(note) for note in dict.fromkeys(run.notes)])
    record.write_json(done.model_dump())
    log.info("%-24s %6.1f s", task, done.seconds)
    for note in done.notes:
        log.info("    %s", note)
