"""Implicit ALS from a cached DataFrame, against MLlib, in the same Spark session."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from benchmarks.als import ALPHA, ITERATIONS, MODEL, RANK, REGULARISATION, loss
from benchmarks.harness import Options, Result, timed
from benchmarks.mllib import fit_mllib, mllib_session
from recsys_spark.api import Recommender

PLACEMENTS = {
    "auto placement": {},
    "cluster placement, broadcast": {"placement": "cluster"},
    "cluster placement, routed": {"placement": "cluster", "broadcast_mb": 0},
}
MODELS = {"als": {"kind": "als", **MODEL.model_dump(exclude_none=True)}}


def mllib_regularisation(events: csr_array) -> float:
    """MLlib multiplies its λ by each row's count. This makes it ours on a typical row."""
    return REGULARISATION * float(np.sqrt(events.shape[0] * events.shape[1])) / events.nnz


def _by_id(recommender: Recommender, node_type: str, size: int) -> np.ndarray:
    table = recommender.factors("als", node_type).toArrow()
    factors = np.zeros((size, RANK), np.float32)
    factors[table["id"].cast("int64")] = table["factors"].combine_chunks().flatten().to_numpy().reshape(-1, RANK)
    return factors


def measure(options: Options) -> Iterator[Result]:
    spark = mllib_session()
    fit = partial(Recommender.fit, models=MODELS, evaluation={"users": 0})
    for shape in options.shapes:
        events, frame = options.matrix(shape), spark.read.parquet(str(options.parquet(shape)))
        settings = RANK, ITERATIONS, mllib_regularisation(events), ALPHA
        # Both sides start warm: ours with its kernels loaded, MLlib with its code compiled by the JVM.
        sample = frame.where(f"user < {events.shape[0] // 20}").cache()
        fit(sample).close()
        fit_mllib(spark, sample, True, RANK, 2, *settings[2:])
        peer_seconds, *theirs = fit_mllib(spark, frame, True, *settings)
        frame.cache().count()
        for name, engine in PLACEMENTS.items():
            seconds, recommender = timed(partial(fit, frame, engine=engine))
            with recommender:
                ours = [_by_id(recommender, *side) for side in zip(("user", "item"), events.shape, strict=True)]
            # The two penalise differently, so only the fit to the data can be compared.
            losses = (loss(events, *factors, regularisation=0) for factors in (ours, theirs))
            yield Result(f"ALS from a DataFrame, {name}", shape, "MLlib", seconds, peer_seconds, "data loss", *losses)
        frame.unpersist()
