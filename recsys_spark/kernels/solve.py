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
_AHEAD = 16
"""How many entries early a neighbour's vector is asked for."""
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
    _kernel(width, len(terms))(rows, plain, columns, _floats(ridge), pulls, steps, values)
    return values


def _floats(array: np.ndarray) -> np.ndarray:
    return np.require(array, np.float32, "CW")


def _unsigned(array: np.ndarray) -> np.ndarray:
    """Indexing by these needs no test for negative numbers."""
    return np.require(array, np.int32, "CW").view(np.uint32)


@cache
def _kernel(width: int, term_count: int) -> Callable[..., None]:
    def solve(rows: Any, terms: Any, by_column: Any, ridge: Any, pull: Any, steps: Any, values: Any) -> None:
        one, two, three, four, ahead = uint64(1), uint64(2), uint64(3), uint64(4), uint64(_AHEAD)
        for row in range(len(rows)):
            x = load(rows, row, width)
            zero = 0 * x
            own = load(by_column, 0, width) + ridge[row] * load(by_column, 1, width)

            # r = b − A·x, and the diagonal of A. This pass waits on memory; the later ones find the y_j cached.
            residual = (load(pull, row, width) if len(pull) else zero) - own * x
            curvature = own + _TINY
            for term in range(term_count):
                starts, columns, weights, targets, vectors, masks = terms[term]
                mask = load(masks, 0, width)
                seen, gradient, squares, value = mask * x, zero, zero, 0.0
                last = uint64(len(columns)) - one
                for entry in range(uint64(starts[row]), uint64(starts[row + 1])):
                    prefetch(vectors, columns[min(entry + ahead, last)], width)
                    y = load(vectors, columns[entry], width)
                    theta = dot(seen, y)
                    error = targets[entry] - weights[entry] * theta
                    value -= (error + targets[entry]) * theta
                    gradient = gradient + error * y
                    squares = squares + weights[entry] * y * y
                residual = residual + mask * gradient
                curvature = curvature + mask * squares
                values[term] += value

            # A zero in the preconditioner holds a column fixed, such as the 1 that faces the other side's bias.
            preconditioner = load(by_column, 2, width) / curvature
            direction = preconditioner * residual
            size = dot(residual, direction)
            settled = max(size * _SETTLED, _TINY)
            for _ in range(steps):
                if size <= settled:
                    break
                # A·p = own ∘ p + Σ_j w_j·(p·y_j)·y_j, four neighbours a pass so that their sums overlap.
                image = own * direction
                for term in range(term_count):
                    starts, columns, weights, targets, vectors, masks = terms[term]
                    mask = load(masks, 0, width)
                    seen, total = mask * direction, zero
                    entry, stop = uint64(starts[row]), uint64(starts[row + 1])
                    while entry + four <= stop:
                        a = load(vectors, columns[entry], width)
                        total = total + weights[entry] * dot(seen, a) * a
                        b = load(vectors, columns[entry + one], width)
                        total = total + weights[entry + one] * dot(seen, b) * b
                        c = load(vectors, columns[entry + two], width)
                        total = total + weights[entry + two] * dot(seen, c) * c
                        d = load(vectors, columns[entry + three], width)
                        total = total + weights[entry + three] * dot(seen, d) * d
                        entry += four
                    while entry < stop:
                        y = load(vectors, columns[entry], width)
                        total = total + weights[entry] * dot(seen, y) * y
                        entry += one
                    image = image + mask * total
                length = size / max(dot(direction, image), float32(_TINY))
                x = x + length * direction
                residual = residual - length * image
                improved = preconditioner * residual
                previous, size = size, dot(residual, improved)
                direction = improved + size / previous * direction
            store(rows, row, x)

    # A name of its own gives each variant its own cache files, so processes that compile at once cannot mix them up.
    solve.__qualname__ = f"solve_{width}_{term_count}"
    return njit(nogil=True, cache=True, error_model="numpy", _nrt=False)(solve)
