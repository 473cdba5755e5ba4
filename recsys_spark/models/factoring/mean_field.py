"""Mean-field EM for HeteroMF. Each vector's posterior is a Gaussian with one variance for all its coordinates.

    b ~ N(0, I/a)        z_l ~ N(M_l·b, I/a_l)        r ~ N(z_i·z_j, 1/τ_l)

Every update lowers the variational free energy, which is the loss that is recorded.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks import Dense
from recsys_spark.blocks.dense import block_indices
from recsys_spark.blocks.sparse import row_of_entries, with_values
from recsys_spark.kernels.pair_dots import pair_dots
from recsys_spark.kernels.solve import Neighbours, solve_rows
from recsys_spark.models.factoring.alternating import Alternation
from recsys_spark.models.factoring.contexts import Facet, per_context
from recsys_spark.models.factoring.losses import Squared
from recsys_spark.models.factoring.terms import Pull, Side, Term

_PSEUDO_COUNT = 20
"""A precision is estimated as if this many more values had agreed with its first guess, so a tiny context is safe."""
_WARM_UP = 3
"""Sweeps with the first guesses and no posterior variance, which would crush factors that are still noise."""
_STEPS = 3


@dataclass
class _Link:
    ends: tuple[Facet, Facet]
    sides: tuple[Side, Side]
    noise: np.ndarray
    """τ for each context."""


class MeanField:
    def __init__(
        self,
        relations: Sequence[tuple[Facet, Facet]],
        keys: Mapping[str, Dense],
        start: Mapping[str, Dense],
        rank: int,
        seed: int,
    ) -> None:
        self.rank, self._guess = rank, 2 * rank**0.5
        types = dict.fromkeys(facet.node_type for ends in relations for facet in ends)
        self.bases: dict[str, Dense] = {
            name: start.get(name) or keys[name].map(lambda block: np.zeros((len(block), rank), np.float32))
            for name in types
        }
        self._base_precisions = dict.fromkeys(types, self._guess)
        self._links = []
        for rows, columns in relations:
            first, second = (self._begin(facet, keys, start.get(facet.node_type)) for facet in (rows, columns))
            self._links.append(_Link((rows, columns), (first, second), np.ones(rows.contexts)))
        terms = [Term(*link.sides, link.ends[0].values, Squared()) for link in self._links]
        self._solver = Alternation([side for link in self._links for side in link.sides], terms, rank, seed, _STEPS)

    def run(self, iterations: int) -> list[float]:
        for _ in range(_WARM_UP):
            self._sweep(learn=False)
        return [self._sweep(learn=True) for _ in range(iterations)]

    def factors(self, facet: Facet) -> Dense:
        """z for each of the facet's rows, and M·b where the row has no data."""
        link = next(link for link in self._links if any(end is facet for end in link.ends))
        base, transfer, rank = self.bases[facet.node_type], facet.transfer, self.rank

        def fill(index: int, z: np.ndarray, values: csr_array, layout: np.ndarray) -> np.ndarray:
            expected = per_context(transfer, layout[:, 1], base.block(index)[layout[:, 0]])
            return np.where(np.diff(values.indptr)[:, None] > 0, z[:, :rank], expected)

        vectors = link.sides[link.ends[1] is facet].vectors
        return block_indices(vectors).map(fill, vectors, facet.values, facet.layout)

    def _begin(self, facet: Facet, keys: Mapping[str, Dense], start: Dense | None) -> Side:
        def of_nodes(matrix: Dense) -> Dense:
            return block_indices(facet.layout).map(lambda i, layout: matrix.block(i)[layout[:, 0]], facet.layout)

        facet.transfer = np.tile(np.eye(self.rank), (facet.contexts, 1, 1))
        facet.precision = np.full(facet.contexts, self._guess)
        facet.moments = facet.layout.map(lambda layout: np.zeros((len(layout), 2), np.float32))
        return Side(facet.node_type, of_nodes(keys[facet.node_type]), np.zeros_like, start and of_nodes(start))

    def _sweep(self, learn: bool) -> float:
        energy = 0.0
        for link in self._links:
            self._update_z(link, 0, learn)
            counts, errors = self._update_z(link, 1, learn)
            noise, cost = _precision(counts, errors, 1.0)
            link.noise, energy = noise if learn else link.noise, energy + cost
        return energy + sum(self._update_base(node_type, learn) for node_type in self.bases)

    def _update_z(self, link: _Link, end: int, learn: bool) -> tuple[np.ndarray, np.ndarray]:
        """Λ = a_l·I + τ·Σ E[z_j·z_jᵀ] and Λ·z = a_l·M_l·b + τ·Σ r_j·z_j, which the solver sees divided by τ.

        Returns each context's number of entries and their expected squared error.
        """
        facet, side, rank, noise = link.ends[end], link.sides[end], self.rank, link.noise
        others, other_moments = link.sides[1 - end].vectors, link.ends[1 - end].moments
        base, transfer, precision, layouts = self.bases[facet.node_type], facet.transfer, facet.precision, facet.layout

        def add_up(block: csr_array) -> np.ndarray:
            pattern, moments = other_moments.touched(with_values(block, np.ones(block.nnz)))
            return pattern @ moments

        def pull(index: int, _: np.ndarray) -> Pull:
            nodes, contexts = layouts.block(index).T
            strength = (precision / noise).astype(np.float32)[contexts]
            expected = per_context(transfer, contexts, base.block(index)[nodes])
            return Pull(strength + sums.block(index)[:, 1], strength[:, None] * expected, 0.0)

        def summarise(z: np.ndarray, block: csr_array, layout: np.ndarray, total: np.ndarray) -> tuple[Any, Any]:
            contexts, lengths = layout[:, 1], np.einsum("ij,ij->i", z, z)
            spread = total[:, 0] + rank * total[:, 1]
            variances = learn / (precision[contexts] + noise[contexts] * spread / rank)
            errors = lengths * total[:, 1] + variances * spread
            if end:
                pattern, theirs = others.touched(block)
                errors += np.bincount(row_of_entries(block), (block.data - pair_dots(pattern, z, theirs)) ** 2, len(z))
            totals = tuple(np.bincount(contexts, each, len(noise)) for each in (np.diff(block.indptr), errors))
            return np.column_stack([lengths, variances]).astype(np.float32), totals

        sums = facet.values.map(add_up)
        side.priors = [lambda _: pull]
        self._solver.improve(side)
        facet.moments, totals = side.vectors.map_sum(summarise, facet.values, layouts, sums)
        return totals

    def _update_base(self, node_type: str, learn: bool) -> float:
        """Λ = a·I + Σ a_l·M_lᵀ·M_l and Λ·b = Σ a_l·M_lᵀ·z_l, then the M-step. Returns their free energy."""
        pairs = (pair for link in self._links for pair in zip(link.ends, link.sides, strict=True))
        facets = [(facet, side.vectors) for facet, side in pairs if facet.node_type == node_type]
        rank, width, precision = self.rank, self._solver.width, self._base_precisions[node_type]
        latent = np.arange(width) < rank

        def task(index: int, before: np.ndarray) -> tuple[np.ndarray, Any]:
            known = [_Known(facet, index, vectors.block(index)[:, :rank]) for facet, vectors in facets]
            active = np.bincount(np.concatenate([each.nodes for each in known]), minlength=len(before)) > 0
            b = np.pad(before * active[:, None], [(0, 0), (0, width - rank)])
            terms, ridge = [each.as_term(len(b), latent) for each in known], np.full(len(b), precision)
            solve_rows(b, terms, diagonal=0 * latent, ridge=ridge, latent=latent, free=latent, pull=None, steps=_STEPS)
            b = b[:, :rank].copy()
            variances = 1 / (precision + sum(each.curvature(len(b)) for each in known))
            own = active.sum(), np.square(b).sum() + rank * variances[active].sum(), np.log(variances[active]).sum()
            return b, (own, *(each.statistics(b, variances) for each in known))

        base = self.bases[node_type]
        self.bases[node_type], ((count, squares, logs), *statistics) = block_indices(base).map_sum(task, base)
        if not learn:
            return 0.0
        self._base_precisions[node_type], energy = _precision(rank * count, squares, self._guess)
        energy -= rank * logs / 2
        for (facet, _), (counts, logs, zz, zb, bb) in zip(facets, statistics, strict=True):
            # M = (Σ E[z·bᵀ])·(Σ E[b·bᵀ])⁻¹, with a few pseudo-observations of M = I.
            prior = _PSEUDO_COUNT / self._guess * np.eye(rank)
            facet.transfer = (zb + prior) @ np.linalg.inv(bb + prior)
            residuals = zz + prior.trace() - np.einsum("lij,lij->l", facet.transfer, zb + prior)
            facet.precision, cost = _precision(rank * counts, residuals, self._guess)
            energy += cost - rank * logs.sum() / 2
        return float(energy)


class _Known:
    """In a task: the rows of a facet's block that have data."""

    def __init__(self, facet: Facet, index: int, z: np.ndarray) -> None:
        rows = np.flatnonzero(np.diff(facet.values.block(index).indptr))
        self.facet, self.z, self.moments = facet, z[rows], facet.moments.block(index)[rows].astype(np.float64)
        self.nodes, self.contexts = facet.layout.block(index)[rows].T

    def as_term(self, node_count: int, latent: np.ndarray) -> Neighbours:
        """a_l·‖z − M_l·b‖² is least squares in which each row of M_l is one neighbour."""
        rank = self.z.shape[1]
        starts = rank * np.searchsorted(self.nodes, np.arange(node_count + 1))
        columns = (rank * self.contexts[:, None] + np.arange(rank, dtype=np.int32)).ravel()
        weights = self.facet.precision.astype(np.float32)[self.contexts].repeat(rank)
        table = np.pad(self.facet.transfer.reshape(-1, rank), [(0, 0), (0, len(latent) - rank)])
        return Neighbours(starts, columns, weights, weights * self.z.ravel(), table, latent)

    def curvature(self, node_count: int) -> np.ndarray:
        """The mean of the diagonal of Σ a_l·M_lᵀ·M_l, for each node."""
        of_context = self.facet.precision * np.square(self.facet.transfer).sum(axis=(1, 2)) / self.z.shape[1]
        return np.bincount(self.nodes, of_context[self.contexts], node_count)

    def statistics(self, b: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, ...]:
        """By context: the rows, and the sums of ln(variance of z), E‖z‖², E[z·bᵀ] and E[b·bᵀ]."""
        rank, sums = b.shape[1], []
        for context in range(self.facet.contexts):
            rows = np.flatnonzero(self.contexts == context)
            nodes, (lengths, spreads) = self.nodes[rows], self.moments[rows].T
            own = b[nodes].astype(np.float64)
            bb = own.T @ own + variances[nodes].sum() * np.eye(rank)
            logs = np.log(spreads[spreads > 0]).sum()
            sums.append((len(rows), logs, (lengths + rank * spreads).sum(), self.z[rows].T @ own, bb))
        return tuple(map(np.array, zip(*sums, strict=True)))


def _precision(count: Any, squares: Any, guess: float) -> tuple[Any, float]:
    """The precision of `count` values with this expected sum of squares, and their free energy up to a constant."""
    precision = (count + _PSEUDO_COUNT) / (squares + _PSEUDO_COUNT / guess)
    return precision, float(np.sum(-(count + _PSEUDO_COUNT) * np.log(precision)) / 2)
