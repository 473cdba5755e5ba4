"""HeteRec (Yu et al. 2013, 2014): diffuse the feedback along each path, factor it, and learn what each path is worth.

R_q = R·S_q ≈ U_q·V_qᵀ, with U_q, V_q ≥ 0        score(u, i) = Σ_q θ_uq · U_q[u]·V_q[i], with θ ≥ 0
"""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, log_expit

from recsys_spark import limits
from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.product import inverse
from recsys_spark.blocks.sparse import row_of_entries
from recsys_spark.kernels.start_values import start_values
from recsys_spark.models.base import Fitted, Model, Schema
from recsys_spark.models.dot import Dot, unit_rows
from recsys_spark.models.network import ITEM, RATINGS, USER, Network
from recsys_spark.models.paths.diffusion import Diffusion
from recsys_spark.models.paths.language import Path, parse_path, paths_from, reverse, spell
from recsys_spark.models.paths.planner import Planner
from recsys_spark.models.paths.probes import MOST_PROBES, drawn, pair_draws
from recsys_spark.models.paths.similarity import measure_for

_SWEEPS, _LLOYD_STEPS = 2, 10


class HeteRec(Model):
    search: ClassVar[Mapping[str, tuple[Any, ...]]] = {"rank": (5, 10, 20, 40), "clusters": (1, 4, 16)}

    paths: list[str] | None = Field(None, min_length=1)
    """Round trips from item to item. By default, through each neighbour of an item and of its users."""
    rank: int = Field(20, ge=1, le=limits.RANK)
    """Factors for each path."""
    iterations: int = Field(10, ge=1, le=1000)
    """Of each factorisation."""
    clusters: int = Field(1, ge=1, le=100)
    """Groups of users with path weights of their own. 1 is the global model."""
    regularisation: PositiveFloat = 0.1
    """λ on the path weights."""

    def check(self, schema: Schema) -> None:
        self._paths(schema)

    def fit(self, network: Network, start: Mapping[str, Dense] | None = None) -> Fitted:
        planner = Planner(network)
        paths, feedback = self._paths(planner.schema), network.relations[RATINGS].matrix
        first = feedback.map(self._start_values, network.nodes[USER].keys)
        diffusions = [lambda vectors: vectors, *(Diffusion.along(planner, path).times for path in paths)]
        users, items = zip(*(factorise(feedback, each, first, self.iterations) for each in diffusions), strict=True)
        # Nodes × paths × rank.
        U, V = (side[0].map(lambda *blocks: np.stack(blocks, axis=1), *side[1:]) for side in (users, items))

        margins, tastes = _triples(network, feedback, U, V, self.seed)
        units = inverse(np.sqrt((margins**2).sum(axis=0) / max(len(margins), 1)))
        centres = _centres(tastes, self.clusters)
        shares = _memberships(tastes, centres)
        theta, losses = learn_weights(margins * units, shares, self.regularisation)

        def weighted(block: np.ndarray) -> np.ndarray:
            weights = _memberships(unit_rows(block[:, 0]), centres) @ theta * units
            return _flat(block * weights[:, :, None].astype(np.float32))

        ranker, usual = Dot(U.map(weighted), V.map(_flat)), shares.sum(axis=0) @ theta
        names = [f"{USER}-{spell(path, planner.schema)}" for path in paths]
        weights = dict(zip([f"{USER}-{ITEM}", *names], (usual / (usual.sum() or 1)).tolist(), strict=True))
        return Fitted(ranker, factors={USER: ranker.users, ITEM: ranker.items}, losses=losses, path_weights=weights)

    def _start_values(self, block: csr_array, keys: np.ndarray) -> np.ndarray:
        # Peaked, so that the factors start out unlike each other.
        return start_values(keys, self.rank, self.seed) ** 4 * (np.diff(block.indptr) > 0)[:, None]

    def _paths(self, schema: Schema) -> list[Path]:
        if self.paths is None:
            return [half + reverse(half) for half in paths_from(schema, ITEM, 2) if len(half) == 1 or _is_social(half)]
        paths = [parse_path(text, schema, ITEM, ITEM) for text in self.paths]
        for path in paths:
            measure_for(path, "pathsim", schema)
        return list(dict.fromkeys(paths))


def _is_social(half: Path) -> bool:
    """Whether it goes from an item to its users, and on to whom they trust or what they are."""
    return half[0].relation == RATINGS != half[1].relation and half[1].name == half[1].relation


def factorise(
    feedback: Sparse, diffuse: Callable[[Dense], Dense], users: Dense, iterations: int
) -> tuple[Dense, Dense]:
    """Minimise ‖R·S − U·Vᵀ‖² over U, V ≥ 0, by coordinate descent (HALS). `diffuse` multiplies by the symmetric S."""
    gram, items = users.sum(_gram), None
    for _ in range(iterations):
        items, gram = _descend(diffuse(feedback.T.times(users)), gram, items)
        users, gram = _descend(feedback.times(diffuse(items)), gram, users)
    assert items is not None
    return users, items


def _descend(targets: Dense, gram: np.ndarray, current: Dense | None) -> tuple[Dense, np.ndarray]:
    """Improve each row x ≥ 0 towards x·gram = target. Returns the rows and their own Gram matrix."""
    steps = inverse(np.diag(gram))

    def descend(target: np.ndarray, rows: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        x = np.zeros(target.shape[::-1], np.float32) if rows is None else rows.T.copy()
        for _ in range(_SWEEPS):
            for k, step in enumerate(steps):
                x[k] = np.maximum(x[k] + (target[:, k] - gram[k] @ x) * step, 0)
        return x.T.copy(), _gram(x.T)

    return targets.map_sum(descend, *([] if current is None else [current]))


def _gram(rows: np.ndarray) -> np.ndarray:
    return rows.T @ rows


def _flat(block: np.ndarray) -> np.ndarray:
    return block.reshape(len(block), block.shape[1] * block.shape[2])


def _triples(network: Network, feedback: Sparse, U: Dense, V: Dense, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """For a sample of (user, their item, a random item): each path's margin, and the user's bare factors."""
    sample = drawn(network, feedback, 0, MOST_PROBES / max(feedback.entries, 1), seed)
    is_rated, item_keys = feedback.T.map(lambda block: np.diff(block.indptr) > 0), network.nodes[ITEM].keys

    def compare(block: csr_array, users: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rated, users = np.flatnonzero(is_rated.whole()), users[row_of_entries(block)]
        others = rated[(pair_draws(block, keys, item_keys, seed + 1).astype(np.float64) * len(rated)).astype(np.int64)]
        return np.einsum("nqr,nqr->nq", users, V.take(block.indices) - V.take(others)), unit_rows(users[:, 0])

    margins, tastes = zip(*sample.collect(compare, U, network.nodes[USER].keys), strict=True)
    return np.concatenate(margins).astype(np.float64), np.concatenate(tastes)


def _centres(tastes: np.ndarray, count: int) -> np.ndarray:
    """Cosine k-means, from evenly spaced rows."""
    if not len(tastes):
        return np.zeros((count, tastes.shape[1]), np.float32)
    centres = tastes[np.arange(count) * len(tastes) // count]
    for _ in range(_LLOYD_STEPS):
        members = (tastes @ centres.T).argmax(axis=1) == np.arange(count)[:, None]
        centres = unit_rows(members @ tastes)
    return centres


def _memberships(tastes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each user's cosines to the centres, scaled to sum to 1. A user who is near none belongs to all alike."""
    cosines = (tastes @ centres.T).astype(np.float64) + 1e-6
    return cosines / cosines.sum(axis=1, keepdims=True)


def learn_weights(margins: np.ndarray, shares: np.ndarray, regularisation: float) -> tuple[np.ndarray, list[float]]:
    """BPR: minimise −Σ_n ln σ(shares_n·θ·margins_n) + λ/2·‖θ‖² over θ ≥ 0, which is clusters × paths."""
    shape, losses = (shares.shape[1], margins.shape[1]), []

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        lead = (shares @ flat.reshape(shape) * margins).sum(axis=1)
        gradient = -shares.T @ (expit(-lead)[:, None] * margins)
        return regularisation / 2 * flat @ flat - log_expit(lead).sum(), gradient.ravel() + regularisation * flat

    def record(intermediate_result: Any) -> None:
        losses.append(float(intermediate_result.fun))

    size = shape[0] * shape[1]
    found = minimize(objective, np.ones(size), jac=True, bounds=[(0, None)] * size, callback=record, tol=1e-12)
    return found.x.reshape(shape), losses
