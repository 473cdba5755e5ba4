"""Chooses models, and how much to tune them, from the schema and the size of the data."""

from typing import Any

from recsys_spark.config.pipeline import POPULAR, Pipeline
from recsys_spark.models.network import Network
from recsys_spark.models.registry import model_from

Tables = dict[str, dict[str, Any]]

DEFAULT_NAMES = ("als", "item_knn", "rp3beta", "user_knn", "ease", "socialmf", "cmf", "rating_trees")
_TRIALS_UP_TO = ((1_500_000, 10), (5_000_000, 4))
"""(ratings, fits per model)"""
_ALL_MODELS_UP_TO = 5_000_000
"""Past this, the models whose cost grows faster than the ratings are left out."""


def default_models(pipeline: Pipeline, ratings: int, *, explicit: bool) -> Tables:
    small = ratings <= _ALL_MODELS_UP_TO
    implicit = {"feedback": "implicit"}
    wanted: dict[str, tuple[object, dict[str, Any]]] = {
        "als": (True, {}),
        "item_knn": (True, {}),
        "rp3beta": (True, {}),
        "user_knn": (small, {}),
        "ease": (small, {}),
        "socialmf": (pipeline.trust, implicit),
        "cmf": (pipeline.relations and small, implicit),
        "rating_trees": (explicit, {}),
    }
    return {name: {"kind": name, **wanted[name][1]} for name in DEFAULT_NAMES if wanted[name][0]}


def default_trials(pipeline: Pipeline, ratings: int) -> int:
    if pipeline.tuning.trials is not None:
        return pipeline.tuning.trials
    return 0 if pipeline.models else next((trials for most, trials in _TRIALS_UP_TO if ratings <= most), 0)


def choose_models(pipeline: Pipeline, network: Network, ratings: int) -> tuple[Tables, dict[str, list[str]], int]:
    """Each model's table with every default resolved, the settings that tuning may change, and its budget."""
    if network.feedback is None:
        return {}, {}, 0
    tables = dict(pipeline.models or default_models(pipeline, ratings, explicit=network.ratings is not None))
    tables.setdefault(POPULAR, {"kind": POPULAR})
    resolved, tunable = {}, {}
    for name, table in tables.items():
        model = model_from(table, f"models.{name}")
        if network.ratings is None and getattr(model, "feedback", "") is None:
            model = model_from(table | {"feedback": "implicit"})  # which brings the defaults that suit events
        resolved[name] = {"kind": table["kind"], **model.model_dump(mode="json", exclude_none=True)}
        ageing = ["half_life_days"] if network.ages is not None and (model.search or name == POPULAR) else []
        tunable[name] = [setting for setting in [*ageing, *model.search] if setting not in table]
    return resolved, tunable, default_trials(pipeline, ratings)
