"""Networks for tests and benchmarks, built without Spark."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from recsys_spark.blocks import Blocks, Sparse, balanced_cuts
from recsys_spark.blocks.nodes import Nodes
from recsys_spark.models.network import DISLIKED, LIKED, LUKEWARM, Network, Relation

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def network_of(engine, feedback=None, *, ratings=None, **edges):
    """From SciPy or NumPy matrices: events or ratings, `trust=matrix`, and `NAME=(source, target, matrix)`."""
    edges = {name: ("user", "user", edge) if name == "trust" else edge for name, edge in edges.items()}
    edges = {name: (source, target, csr_array(matrix)) for name, (source, target, matrix) in edges.items()}
    scale = None
    if ratings is not None:
        ratings = csr_array(ratings)
        scale = float(ratings.data.min()), float(ratings.data.max())
        place = (ratings.data - scale[0]) / ((scale[1] - scale[0]) or 1)
        strength = np.select(
            [ratings.data >= scale[0] + 0.7 * np.ptp(scale), place > 1 / 3], [LIKED, LUKEWARM], DISLIKED
        )
        feedback = csr_array((strength, ratings.indices, ratings.indptr), shape=ratings.shape)
    degrees = {}
    for source, target, matrix in [
        *edges.values(),
        *([] if feedback is None else [("user", "item", csr_array(feedback))]),
    ]:
        degrees[source] = degrees.get(source, 0) + np.diff(matrix.indptr)
        degrees[target] = degrees.get(target, 0) + np.bincount(matrix.indices, minlength=matrix.shape[1])
    nodes = {}
    for name, degree in degrees.items():
        ids = pa.array(np.char.zfill(np.arange(len(degree)).astype(str), 8))
        nodes[name] = Nodes(Blocks.of(engine, balanced_cuts(degree, engine), ids))

    def cut(matrix, source="user", target="item"):
        return None if matrix is None else Sparse.from_matrix(engine, matrix, nodes[source].cuts, nodes[target].cuts)

    relations = {name: Relation(source, target, cut(m, source, target)) for name, (source, target, m) in edges.items()}
    return Network(nodes, relations, cut(feedback), cut(ratings), scale)


def shared_set(engine, name):
    """(network, test) for a set of the shared data. `test` has user and item numbers, and maybe a rating."""
    files = {file.name.removesuffix(".csv.gz"): pd.read_csv(file) for file in (SHARED_DATA / name).glob("*.csv.gz")}
    ends = {key: list(frame.columns[:2]) for key, frame in files.items()}
    types = {key: ["user", "user"] if key == "trust" else columns for key, columns in ends.items()}
    sizes = {}
    for key, frame in files.items():
        for column, node_type in zip(ends[key], types[key], strict=True):
            sizes[node_type] = max(sizes.get(node_type, 0), frame[column].max() + 1)

    def matrix(key):
        frame = files[key].drop_duplicates(ends[key], keep="last")
        values = frame["rating"] if "rating" in frame else np.ones(len(frame))
        return csr_array((values, tuple(frame[end] for end in ends[key])), shape=tuple(sizes[t] for t in types[key]))

    edges = {types[key][1]: (*types[key], matrix(key)) for key in sorted(files) if "-" in key}
    edges |= {"trust": matrix("trust")} if "trust" in files else {}
    given = {"ratings" if "rating" in files["train"] else "feedback": matrix("train")}
    return network_of(engine, **given, **edges), files["test"]
