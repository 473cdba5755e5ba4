"""Similarities between the rows of one matrix: the same product, under different divisors."""

from collections.abc import Callable

import numpy as np

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.product import inverse, row_sums, scaled, top_product
from recsys_spark.kernels.sparse_top import Divisor

ON_SETS = ("jaccard", "cooccurrence", "damped_cooccurrence")
"""These count common neighbours, whatever their weights."""


def divisor(measure: str, a: np.ndarray, b: np.ndarray, shrinkage: float) -> Divisor:
    """What `measure` divides a dot product by, given the squared norms a of the sources and b of the targets."""
    match measure:
        case "cosine" | "damped_cooccurrence" | "hetesim":
            return Divisor(np.sqrt(a), np.sqrt(b), shrinkage)
        case "jaccard":
            return Divisor(1, b, a + shrinkage, overlap=1)
        case "cooccurrence":
            return Divisor(offset=a + shrinkage)
        case "pathsim":
            return Divisor(0.5, b, a / 2 + shrinkage)
    raise ValueError(f"unknown measure '{measure}'")


def divisors(measure: str, sources: Dense, targets: Dense, shrinkage: float) -> Callable[[range], Divisor]:
    """`divisor`, for `top_product`."""
    return lambda rows: divisor(measure, sources.take(np.arange(rows.start, rows.stop)), targets.whole(), shrinkage)


def nearest_rows(
    rows: Sparse, columns: Sparse, measure: str, k: int, shrinkage: float = 0, discount: float = 0
) -> Sparse:
    """Each row's k nearest others. `columns` is rows.T, or a pruned copy of it.

    A common column counts 1/degree^`discount` in the dot product.
    """
    if measure in ON_SETS:
        rows, columns = rows.revalued(np.ones_like), columns.revalued(np.ones_like)
    squares = row_sums(rows, 2)
    if discount:
        rows = scaled(rows, columns=row_sums(columns, 0).map(lambda degrees: inverse(degrees, discount)))
    return top_product(rows, columns, k, divisors(measure, squares, squares, shrinkage), diagonal=False)
