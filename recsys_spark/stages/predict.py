"""Predicts ratings for given pairs from a finished run."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy.sparse import csr_array

from recsys_spark.blocks.nodes import Nodes
from recsys_spark.blocks.saving import load
from recsys_spark.blocks.sparse import values_at, with_values
from recsys_spark.errors import InputError, suggest
from recsys_spark.models.base import Scorer
from recsys_spark.models.biases import Biases
from recsys_spark.models.network import ITEM, USER
from recsys_spark.models.serving import BATCH
from recsys_spark.stages.run import Run
from recsys_spark.warehouse.erasures import erased


@dataclass
class _Predictor:
    model: Scorer
    biases: Biases
    """For pairs with a stranger."""
    nodes: dict[str, Nodes]
    erased: dict[str, set[str]]
    """The live models know these until the next release, but they are strangers at once."""
    scale: tuple[float, float]

    def __call__(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            users, items = self._numbers(USER, batch), self._numbers(ITEM, batch)
            yield batch.append_column("prediction", pa.array(self._predict(users, items).clip(*self.scale)))

    def _numbers(self, node_type: str, batch: pa.RecordBatch) -> np.ndarray:
        ids = batch[node_type].cast(pa.string())
        gone = pc.is_in(ids, pa.array(self.erased.get(node_type, ()), pa.string())).to_numpy(zero_copy_only=False)
        return np.where(gone, -1, self.nodes[node_type].numbers_of(ids))

    def _predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        predictions = np.full(len(users), self.biases.mean)
        for numbers, biases in ((users, self.biases.users), (items, self.biases.items)):
            predictions[numbers >= 0] += biases.take(numbers[numbers >= 0])
        known = np.flatnonzero((users >= 0) & (items >= 0))
        if len(known):
            askers, rows = np.unique(users[known], return_inverse=True)
            places = rows.astype(np.int32), items[known]
            pairs = csr_array((np.ones(len(known), np.float32), places), shape=(len(askers), len(self.nodes[ITEM])))
            spans = (slice(start, start + BATCH) for start in range(0, len(askers), BATCH))
            scores = np.concatenate([self.model.score(askers[span], pairs[span]) for span in spans])
            predictions[known] = values_at(with_values(pairs, scores), *places)
        return predictions


def predict(run: Run, pairs: DataFrame, model: str | None = None) -> DataFrame:
    """`pairs` has `user` and `item`."""
    network = run.network("full")
    if network.ratings is None or network.scale is None:
        raise InputError("there are no ratings to predict: the ratings input has events only")
    model = model or run.evaluation().best_predictor
    predictors = {name: each for name in run.manifest.models if (each := run.fitted(name, "full").predictor)}
    if model is not None and model not in predictors:
        raise InputError(f"no model '{model}' predicts ratings; {suggest(model, predictors)}")
    biases = load(run.folder / "biases", run.engine)
    scorer = biases if model is None else predictors[model]
    predictor = _Predictor(scorer, biases, network.nodes, erased(run.warehouse), network.scale)
    pairs = pairs.select(USER, ITEM)
    return pairs.mapInArrow(predictor, pairs.withColumn("prediction", F.lit(None).cast("double")).schema)
