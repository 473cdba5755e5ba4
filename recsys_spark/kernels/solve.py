"""The row solver of every least-squares factor model: preconditioned conjugate gradient from the previous vector.

Row i minimises

    Σ_k (diagonal_k + ridge_i·latent_k)·x_k²  −  2·pull_i·x  +  Σ_terms Σ_j (w_ij·θ_ij² − 2·t_ij·θ_ij)

over its `free` columns, where θ_ij = x·(mask ∘ y_j). A Gram matrix enters as `diagonal`, in its eigenbasis.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import float32, njit, uint64

from recsys_spark.kernels.vectors import dot, load, prefetch, store

LANES = 8
"""Rows are fastest when their width is a multiple of this."""
_BATCH = 32
"""Neighbours are scored, then added up, this many at a time: each loop fits the registers, and the y_j the L1 cache."""
_AHEAD = 16
"""How many entries early a neighbour's vector is asked for."""
_SLOTS = 6
"""Several terms are padded to a multiple of this many, so that they share one compiled kernel."""
_SETTLED = 1e-12
"""A row stops when its squared residual has fallen by this much: what is left is rounding."""
_TINY = 1e-20


class Neighbours(NamedTuple):
    """One term: CSR `starts` and `columns`, with each entry's w and t, and the table of the y_j."""

    starts: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    targets: np.ndarray
    vectors: np.ndarray
    mask: np.ndarray


def solve_rows(
    rows: np.ndarray,
    terms: Sequence[Neighbours],
    *,
    diagonal: np.ndarray,
    ridge: np.ndarray,
    latent: np.ndarray,
    free: np.ndarray,
    pull: np.ndarray | None,
    steps: int,
) -> np.ndarray:
    """Improve float32 `rows` in place. Returns each term's value before the change."""
    width = rows.shape[1]
    plain = tuple((_unsigned(term.starts), _unsigned(term.columns), *map(_floats, term[2:])) for term in terms)
    columns = _floats(np.stack([diagonal, latent, free]))
    pulls = _floats(np.empty((0, width)) if pull is None else pull)
    values = np.zeros(len(terms))
    if len(terms) > 1:
        plain += plain[:1] * (-len(terms) % _SLOTS)
    _kernel(width, len(plain))(rows, plain, columns, _floats(ridge), pulls, steps, values, np.empty(_BATCH, np.float32))
    return values


def _floats(array: np.ndarray) -> np.ndarray:
    return np.require(array, np.float32, ["C", "W"])


def _unsigned(array: np.ndarray) -> np.ndarray:
    """Indexing by these needs no test for negative numbers."""
    return np.require(array, np.int32, ["C", "W"]).view(np.uint32)


@cache
def _kernel(width: int, slots: int) -> Callable[..., None]:
    def solve(
        rows: Any, terms: Any, by_column: Any, ridge: Any, pull: Any, steps: Any, values: Any, shares: Any
    ) -> None:
        def score(vector: Any, columns: Any, table: Any, entry: Any) -> Any:
            prefetch(table, columns[min(entry + uint64(_AHEAD), uint64(len(columns) - 1))], width)
            return dot(vector, load(table, columns[entry], width))

        def add_shares(total: Any, columns: Any, table: Any, first: Any, end: Any) -> Any:
            for entry in range(first, end):
                total = total + shares[entry - first] * load(table, columns[entry], width)
            return total

        for row in range(len(rows)):
            x = load(rows, row, width)
            zero = 0 * x
            own = load(by_column, 0, width) + ridge[row] * load(by_column, 1, width)

            # r = b − A·x = pull − own ∘ x + Σ_j (t_j − w_j·θ_j)·y_j, and the diagonal of A.
            residual = (load(pull, row, width) if len(pull) else zero) - own * x
            curvature = own + _TINY
            for term in range(len(values)):
                starts, columns, weights, targets, table, masks = terms[term]
                mask, first, stop = load(masks, 0, width), uint64(starts[row]), uint64(starts[row + 1])
                while first < stop:
                    end, masked, value = min(first + uint64(_BATCH), stop), mask * x, float32(0)
                    for entry in range(first, end):
                        theta = score(masked, columns, table, entry)
                        shares[entry - first] = share = targets[entry] - weights[entry] * theta
                        value -= (share + targets[entry]) * theta
                    values[term] += value
                    residual = residual + mask * add_shares(zero, columns, table, first, end)
                    squares = zero
                    for entry in range(first, end):
                        y = load(table, columns[entry], width)
                        squares = squares + weights[entry] * y * y
                    curvature, first = curvature + mask * squares, end

            # A zero in the preconditioner holds a column fixed, such as the 1 that faces the other side's bias.
            preconditioner = load(by_column, 2, width) / curvature
            direction = preconditioner * residual
            size = dot(residual, direction)
            settled = max(size * _SETTLED, _TINY)
            for steps_left in range(steps - 1, -1, -1):
                if size <= settled:
                    break
                # A·p = own ∘ p + Σ_j w_j·(p·y_j)·y_j. The last step needs only p·A·p.
                image = own * direction
                bend = dot(direction, image)
                for term in range(len(values)):
                    starts, columns, weights, targets, table, masks = terms[term]
                    mask, first, stop = load(masks, 0, width), uint64(starts[row]), uint64(starts[row + 1])
                    while first < stop:
                        end, masked, value = min(first + uint64(_BATCH), stop), mask * direction, float32(0)
                        for entry in range(first, end):
                            theta = score(masked, columns, table, entry)
                            shares[entry - first] = share = weights[entry] * theta
                            value += share * theta
                        if steps_left:
                            image = image + mask * add_shares(zero, columns, table, first, end)
                        bend, first = bend + value, end
                length = size / max(bend, float32(_TINY))
                x = x + length * direction
                residual = residual - length * image
                improved = preconditioner * residual
                previous, size = size, dot(residual, improved)
                direction = improved + size / previous * direction
            store(rows, row, x)

    # A name of its own gives each variant its own cache files, so processes that compile at once cannot mix them up.
    solve.__qualname__ = f"solve_{width}_{slots}"
    # The kernel allocates nothing, and counting references to shared tables would make threads wait for each other.
    options: dict[str, Any] = {"nogil": True, "cache": True, "error_model": "numpy", "_nrt": False}
    return njit(**options)(solve)
