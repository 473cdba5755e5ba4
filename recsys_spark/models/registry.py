"""Every kind of model, by the name that a pipeline file gives it."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from recsys_spark.errors import InputError, suggest
from recsys_spark.models.base import Model

KINDS = {
    "als": "als.ALS",
    "bpr": "bpr.BPR",
    "circles": "circles.Circles",
    "cmf": "cmf.CMF",
    "ease": "ease.EASE",
    "heterec": "heterec.HeteRec",
    "heterecom": "heterecom.HeteRecom",
    "heteromf": "heteromf.HeteroMF",
    "item2vec": "item2vec.Item2Vec",
    "item_knn": "knn.ItemKNN",
    "mf": "mf.MF",
    "popular": "popular.Popular",
    "rating_trees": "rating_trees.RatingTrees",
    "rp3beta": "rp3beta.RP3beta",
    "semrec": "semrec.SemRec",
    "socialmf": "socialmf.SocialMF",
    "svd": "svd.SVD",
    "user_knn": "knn.UserKNN",
}


def model_from(table: Mapping[str, Any], where: str = "model") -> Model:
    """The model that a `[models.NAME]` table describes. Only its own file is imported."""
    settings = dict(table)
    kind = str(settings.pop("kind", ""))
    if kind not in KINDS:
        raise InputError(f"{where}: unknown kind '{kind}'; {suggest(kind, KINDS)}")
    module, name = KINDS[kind].split(".")
    model: type[Model] = getattr(import_module(f"recsys_spark.models.{module}"), name)
    return model.parse(settings, where)
