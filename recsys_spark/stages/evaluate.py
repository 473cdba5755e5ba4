"""Judges every model on held-out data, fits the blend, and chooses what gets published."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tomli_w
from scipy.sparse import csr_array

from recsys_spark.blocks.saving import save
from recsys_spark.blocks.sparse import row_of_entries, with_values
from recsys_spark.config.pipeline import BLEND, POPULAR
from recsys_spark.models.biases import fit_biases
from recsys_spark.models.metrics import category_metrics, list_metrics, mean_and_error
from recsys_spark.models.network import CATEGORY, ITEM
from recsys_spark.secrets import redact
from recsys_spark.stages.blending import FEWEST_USERS, cross_fit
from recsys_spark.stages.manifest import Evaluation, Metric
from recsys_spark.stages.panel import Panel, judged_k
from recsys_spark.stages.rankers import Rankers
from recsys_spark.stages.run import Run

BIASES = "biases only"
"""The baseline of rating predictors. No model's name has a space."""
_SPARSE_HISTORY = 5
_MOST_CATEGORIES = 30
_BLEND_ROWS = 500_000
"""Users × k. The blend holds the features of every candidate, and longer lists have more candidates."""


def evaluate(run: Run) -> None:
    settings = run.pipeline.evaluation
    most = min(settings.users, _BLEND_ROWS // judged_k(run.pipeline)) if settings.blend else settings.users
    panel = Panel.of(run.pipeline, run.snapshot, most)
    evaluation = _judge(run, panel) if panel else _unjudged(run)
    (run.folder / "evaluation.json").write_json(evaluation.model_dump(mode="json"))
    if run.fits_full_view and (ratings := run.network("full").ratings) is not None:
        save(fit_biases(ratings), run.folder / "biases")  # `predict` needs them for strangers
    pinned = run.pipeline.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    if run.manifest.models:
        pinned |= {
            "models": {name: run.summary(name).settings for name in run.manifest.models},
            "tuning": {"trials": 0},
        }
        lists = pinned.get("lists", {"default": {}})
        pinned["lists"] = {name: {"model": evaluation.best} | settings for name, settings in lists.items()}
    (run.folder / "pinned.toml").write([tomli_w.dumps(_redacted(pinned)).encode()])


def _redacted(value: Any) -> Any:
    """Value by value, since TOML's escapes would hide a secret from `redact`."""
    if isinstance(value, dict):
        return {key: _redacted(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_redacted(entry) for entry in value]
    return redact(value) if isinstance(value, str) else value


def _unjudged(run: Run) -> Evaluation:
    names = list(run.manifest.models)
    if names:
        run.notes.append("nothing relevant is held out, so the first model is used")
    fitted = {name: run.fitted(name, "full") for name in names if run.fits_full_view}
    best = next((name for name, each in fitted.items() if each.ranker), POPULAR)
    predictor = next((name for name, each in fitted.items() if each.predictor), None)
    return Evaluation(k=0, metrics=[], best=best, best_single=best, best_predictor=predictor)


def _judge(run: Run, panel: Panel) -> Evaluation:
    if panel.share < 1:
        run.notes.append(f"evaluation sampled {len(panel.raters):,} users, {panel.share:.1%} of those held out")
    rankers = Rankers(run, "holdout")
    lists = {name: panel.lists(rankers.chain(name)) for name in rankers.models}

    def ndcg(ranked: csr_array) -> np.ndarray:
        return list_metrics(ranked, panel.relevant, panel.k)["ndcg"]

    gains = {name: ndcg(ranked) for name, ranked in lists.items()}
    best = single = _best_single(gains)
    relation_gains = {}
    asked = any(settings.model == BLEND for settings in run.pipeline.lists.values())
    worthwhile = run.pipeline.evaluation.blend and len(rankers.models) > 2 and len(panel.users) >= FEWEST_USERS
    if (asked or worthwhile) and (blend := cross_fit(panel, rankers.features)):
        save((blend.scaler, blend.network), run.folder / "blend")
        lists[BLEND], gains[BLEND] = blend.lists, ndcg(blend.lists)
        relation_gains = {name: float((gains[BLEND] - ndcg(own)).mean()) for name, own in blend.lists_without.items()}
        best = BLEND if gains[BLEND].mean() > gains[single].mean() else single
    metrics = list(_list_rows(panel, lists, gains, best))
    errors = _rating_errors(run, panel)
    metrics += [row for name, error in errors.items() for row in _error_rows(name, error)]
    predictor = min(errors, key=lambda name: np.mean(errors[name].data ** 2), default=BIASES)
    run.notes.append(f"best: {best}, nDCG@{panel.k} {gains[best].mean():.4f} (popular {gains[POPULAR].mean():.4f})")
    return Evaluation(
        k=panel.k,
        metrics=metrics,
        best=best,
        best_single=single,
        best_predictor=None if predictor == BIASES else predictor,
        relation_gains=relation_gains,
    )


def _best_single(gains: Mapping[str, np.ndarray]) -> str:
    """A personal model gives way to popularity only when it is worse by more than noise."""
    best = max((name for name in gains if name != POPULAR), key=lambda name: gains[name].mean(), default=POPULAR)
    lead, error = mean_and_error(gains[POPULAR] - gains[best])
    return POPULAR if error and lead > 2 * error else best


def _row(model: str, segment: str, metric: str, values: np.ndarray) -> Metric:
    mean, error = mean_and_error(values)
    return Metric(model=model, segment=segment, metric=metric, value=mean, stderr=error, users=len(values))


def _list_rows(
    panel: Panel, lists: Mapping[str, csr_array], gains: Mapping[str, np.ndarray], best: str
) -> Iterator[Metric]:
    network, history = panel.snapshot.holdout, panel.history
    segments = {"all": history >= 0, "sparse": history <= _SPARSE_HISTORY, "cold": history == 0}
    # Only the items that the panel meets are fetched, and numbered among themselves.
    items = np.unique(np.concatenate([matrix.indices for matrix in (panel.relevant, *lists.values())]))
    audience = network.preferences.T.map(lambda block: np.diff(block.indptr))
    surprise = np.log2(1 + network.preferences.entries) - np.log2(1 + audience.take(items))
    known = max(1, audience.sum(np.count_nonzero))

    def narrowed(matrix: csr_array) -> csr_array:
        arrays = matrix.data, np.searchsorted(items, matrix.indices), matrix.indptr
        return csr_array(arrays, shape=(matrix.shape[0], len(items)))

    relevant, categories = narrowed(panel.relevant), None
    if (membership := network.between(ITEM, CATEGORY)) is not None and membership.shape[1]:
        categories = membership.take(items).sign()
        largest = np.argsort(-(relevant @ categories).sign().sum(axis=0), kind="stable")[:_MOST_CATEGORIES]
        categories, names = categories[:, largest], network.nodes[CATEGORY].ids.take(largest).to_pylist()
    for model, ranked in lists.items():
        ranked = narrowed(ranked)
        values = list_metrics(ranked, relevant, panel.k)
        values["novelty"] = with_values(ranked, surprise[ranked.indices]).sum(axis=1) / np.diff(ranked.indptr).clip(1)
        values |= {"ndcg_gain": gains[model] - gains[POPULAR], "ndcg_against_best": gains[model] - gains[best]}
        for segment, members in segments.items():
            if members.any():
                yield from (_row(model, segment, metric, each[members]) for metric, each in values.items())
                coverage = min(1, len(np.unique(ranked.indices[members[row_of_entries(ranked)]])) / known)
                yield Metric(model=model, segment=segment, metric="coverage", value=coverage, users=members.sum())
        if categories is not None:
            for metric, matrix in category_metrics(ranked, relevant, panel.k, categories).items():
                for name, each in zip(names, np.split(matrix.data, matrix.indptr[1:-1]), strict=True):
                    if len(each):
                        yield _row(model, f"category:{name}", metric, each)


def _rating_errors(run: Run, panel: Panel) -> dict[str, csr_array]:
    ratings = run.network("holdout").ratings
    if ratings is None:
        return {}
    predictors = {BIASES: fit_biases(ratings)} | {
        name: predictor for name in run.manifest.models if (predictor := run.fitted(name, "holdout").predictor)
    }
    return {name: errors for name, each in predictors.items() if (errors := panel.errors(each)) is not None}


def _error_rows(model: str, errors: csr_array) -> list[Metric]:
    squared, absolute = (_row(model, "all", *each) for each in (("rmse", errors.data**2), ("mae", abs(errors.data))))
    squared.value = squared.value**0.5
    # The delta method: the root's error is the mean square's over twice the root.
    squared.stderr = squared.stderr / (2 * squared.value) if squared.stderr else squared.stderr
    squared.users = absolute.users = errors.shape[0]
    return [squared, absolute]
