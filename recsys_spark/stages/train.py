"""Fits one model on both views, tuning it first where that is due."""

from datetime import timedelta

import numpy as np

from recsys_spark.blocks import Dense
from recsys_spark.blocks.saving import is_saved, save
from recsys_spark.models.base import Fitted
from recsys_spark.models.metrics import list_metrics
from recsys_spark.models.network import RATINGS, Network
from recsys_spark.models.popular import Popular
from recsys_spark.models.registry import model_from
from recsys_spark.stages.manifest import ModelSummary
from recsys_spark.stages.panel import Panel
from recsys_spark.stages.run import Run
from recsys_spark.stages.tuning import HALF_LIVES, Table, tune

_TUNING_USERS = 6000
_FEWEST_TUNING_USERS = 50
_RETUNE_AFTER_GROWTH = 1.5


def train(run: Run, name: str) -> None:
    folder, parent = run.folder / "models" / name, _parent_with(run, name)
    summary, holdout = _remembered(run, parent, name), None
    if summary is None:
        summary, holdout = _tuned(run, name)
    # The holdout model never starts from last night's factors, which have seen its held-out rows.
    if holdout is None and run.snapshot.held_out.feedback is not None:
        holdout = _fit(summary.settings, run.network("holdout"))
    if holdout is not None:
        save(holdout, folder / "holdout")
    if run.fits_full_view:
        full = _fit(summary.settings, run.network("full"), _warm_start(run, parent, name, summary.settings))
        save(full, folder / "full")
    else:
        full = holdout or Fitted()
    run.notes += full.notes
    summary = summary.model_copy(update={"losses": full.losses, "path_weights": full.path_weights})
    (folder / "summary.json").write_json(summary.model_dump(mode="json"))


def _fit(table: Table, network: Network, start: dict[str, Dense] | None = None) -> Fitted:
    model = model_from(table)
    return model.fit(network.decayed(model.half_life_days), start)


def _parent_with(run: Run, name: str) -> Run | None:
    """The live release's run, if it had this model as the pipeline file describes it now."""
    if run.manifest.parent is None:
        return None
    parent = run.sibling(run.manifest.parent)
    if not is_saved(parent.folder / "models" / name / "full"):
        return None
    return parent if parent.manifest.models[name] == run.manifest.models[name] else None


def _remembered(run: Run, parent: Run | None, name: str) -> ModelSummary | None:
    now = run.manifest
    if parent is None or (parent.manifest.tunable[name], parent.manifest.trials) != (now.tunable[name], now.trials):
        return None
    summary = parent.summary(name)
    if summary.tuned_at is None:
        return None
    is_recent = timedelta(0) <= run.as_of - summary.tuned_at < timedelta(days=run.pipeline.tuning.every_days)
    growth = now.inputs[RATINGS].rows / summary.tuned_rows
    return summary if is_recent and max(growth, 1 / growth) < _RETUNE_AFTER_GROWTH else None


def _tuned(run: Run, name: str) -> tuple[ModelSummary, Fitted | None]:
    """Also the best trial's fit, which is the holdout model."""
    table, tunable, trials = run.manifest.models[name], run.manifest.tunable[name], run.manifest.trials
    most = min(_TUNING_USERS, run.pipeline.evaluation.users)
    panel = Panel.of(run.pipeline, run.snapshot, most) if tunable and trials > 1 else None
    if panel is None or len(panel.users) < _FEWEST_TUNING_USERS or run.test:
        return ModelSummary(settings=table), None
    network = run.network("holdout")
    popular = Popular().fit(network).ranker
    best: tuple[float, Fitted | None] = -np.inf, None

    def quality(table: Table) -> float:
        nonlocal best
        fitted = _fit(table, network)
        by_error = fitted.predictor is not None and model_from(table).aims_at_ratings
        if fitted.ranker is not None and popular is not None and not by_error:
            ranked = panel.lists({"model": fitted.ranker, "fallback": popular})
            value = float(list_metrics(ranked, panel.relevant, panel.k)["ndcg"].mean())
        else:
            errors = panel.errors(fitted.predictor) if fitted.predictor else None
            value = 0.0 if errors is None else -float(np.sqrt(np.mean(errors.data**2)))
        best = (value, fitted) if value > best[0] else best
        return value

    choices = {"half_life_days": HALF_LIVES, **model_from(table).search}
    settings, history = tune(table, {setting: choices[setting] for setting in tunable}, trials, quality)
    rows = run.manifest.inputs[RATINGS].rows
    return ModelSummary(settings=settings, tuned_at=run.as_of, tuned_rows=rows, trials=history), best[1]


def _shape(network: Network) -> object:
    return {name: (edge.source, edge.target) for name, edge in network.edges.items()}, network.ratings is None


def _warm_start(run: Run, parent: Run | None, name: str, settings: Table) -> dict[str, Dense] | None:
    if parent is None or parent.summary(name).settings != settings:
        return None
    before, now = parent.snapshot.full, run.snapshot.full
    if _shape(before) != _shape(now):
        return None
    factors = parent.fitted(name, "full").factors
    return {kind: now.nodes[kind].carry_over(before.nodes[kind], rows) for kind, rows in factors.items()} or None
