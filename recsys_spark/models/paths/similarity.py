"""Measures along a meta path: path counts, PathSim (Sun et al. 2011) and HeteSim (Shi et al. 2012)."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.product import block_sums, inverse, own_columns, thinned, top_product
from recsys_spark.blocks.sparse import row_of_entries, row_slice, with_values
from recsys_spark.config.similar import Measure
from recsys_spark.errors import InputError
from recsys_spark.kernels.sparse_top import Divisor, sparse_top
from recsys_spark.models.base import Schema
from recsys_spark.models.measures import ON_SETS, divisors
from recsys_spark.models.paths.factors import Chain, chain_of, transposed
from recsys_spark.models.paths.language import Path, is_round_trip, reverse, spell
from recsys_spark.models.paths.planner import Planner

_ON_ANY_PATH = ("count", "hetesim", "raw_hetesim")
_SLICE_CELLS = 4_000_000


def measure_for(path: Path, measure: Measure | None, schema: Schema) -> Measure:
    """The given measure, once it is known to suit the path, or else the default one."""
    if measure is None:
        return "pathsim" if is_round_trip(path) else "hetesim"
    if measure not in _ON_ANY_PATH and not is_round_trip(path):
        plain = tuple(replace(step, matched=False) for step in path)
        half = plain[: (len(path) + 1) // 2]
        raise InputError(
            f"path '{spell(path, schema)}': {measure} needs a round trip, such as "
            f"{spell(half + reverse(half), schema)}; hetesim and count work on any path"
        )
    if measure == "pathsim_by_level" and not any(step.matched for step in path):
        raise InputError(f"path '{spell(path, schema)}': {measure} needs equal ratings, as in user=item=user")
    return measure


def nearest(
    planner: Planner,
    path: Path,
    measure: Measure | None,
    k: int,
    shrinkage: float = 0,
    allowed: Dense | None = None,
) -> Sparse:
    """For each object at the start of the path, its k best others at the end, among the `allowed`."""
    measure = measure_for(path, measure, planner.schema)
    if measure == "pathsim_by_level":
        return _pathsim_by_level(planner, path, k, shrinkage, allowed)
    chain = hetesim_chain(path) if measure in ("hetesim", "raw_hetesim") else chain_of(path)
    if measure == "hetesim" and len(path) == 2 and not (shrinkage or planner.prune):
        chain = chain_of(path)  # A cosine ignores the scale of each end, and whole numbers multiply faster.
    half = chain[: len(chain) // 2]
    if measure in ON_SETS:
        left, right = (planner.product(side).revalued(np.ones_like) for side in (half, transposed(half)))
        sizes = left.map(block_sums)
        divisor_of = divisors(measure, sizes, sizes, shrinkage)
    else:
        left, right = planner.operands(chain)
        if measure == "hetesim":
            divisor_of = divisors(measure, *hetesim_squares(planner, chain), shrinkage)
        elif measure in _ON_ANY_PATH:
            divisor_of = lambda _: Divisor(offset=1 + shrinkage)  # noqa: E731
        else:
            diagonal = planner.squares(half)
            divisor_of = divisors(measure, diagonal, diagonal, shrinkage)
    if planner.prune:
        right, hubs = thinned(right, planner.prune, planner.network.nodes[path[-1].target].keys)
        if hubs:
            planner.notes.append(
                f"{planner.name(chain)}: pruned {hubs:,} hubs to {planner.prune:,} links, as prune asks"
            )
    return top_product(left, right, k, divisor_of, diagonal=path[0].source != path[-1].target, allowed=allowed)


def hetesim_chain(path: Path) -> Chain:
    """Its product is raw HeteSim: the chance that walks from both ends meet in the middle."""
    middle = (len(path) - 1) / 2
    return tuple(
        replace(factor, scaling="rows" if place < middle else "columns" if place > middle else "edges")
        for place, factor in enumerate(chain_of(path))
    )


def hetesim_squares(planner: Planner, chain: Chain) -> tuple[Dense, Dense]:
    """The squared lengths of the walks' distributions over the middle, from the start and from the end."""

    def from_start(chain: Chain) -> Dense:
        half = chain[: len(chain) // 2]
        if len(chain) % 2 == 0:
            return planner.squares(half)
        # The middle is the edges. A node spreads over its own by P = √W / Σ√W, so Σ_j P_ij² = ΣW / (Σ√W)².
        edges = planner.factors[replace(chain[len(half)], scaling="none")]
        spread = edges.map(lambda block: block_sums(block) * inverse(block_sums(block, 0.5), 2))
        return planner.squares(half, spread) if half else spread

    sources = from_start(chain)
    return sources, sources if chain == transposed(chain) else from_start(transposed(chain))


def _pathsim_by_level(planner: Planner, path: Path, k: int, shrinkage: float, allowed: Dense | None) -> Sparse:
    """Σ over rating levels of that level's PathSim. No one product gives it, so it is added up in slices of rows."""
    chains = [chain_of(path, level) for level in range(len(planner.factors.levels))]
    levels = [(*planner.operands(chain), planner.squares(chain[: len(chain) // 2])) for chain in chains]
    first, last, _ = levels[0]
    count = len(first)

    def best(rows: range) -> csr_array:
        numbers = np.arange(rows.start, rows.stop)
        operands = [(*right.touched(left.take(numbers)), diagonal.whole()) for left, right, diagonal in levels]
        step, tops = max(1, _SLICE_CELLS // max(count, 1)), []
        for start in range(0, max(len(rows), 1), step):
            own = rows[start : start + step]
            terms = []
            for left, right, diagonal in operands:
                walks = row_slice(left, start, start + len(own)) @ right
                sums = diagonal[row_of_entries(walks) + own.start] + diagonal[walks.indices]
                terms.append(with_values(walks, walks.data / (sums / 2 + shrinkage)))
            adder = csr_array(vstack([eye_array(len(own), dtype=np.float32)] * len(terms)).T)
            mask = None if allowed is None else allowed.whole()
            tops.append(sparse_top(adder, vstack(terms, format="csr"), k, Divisor(), own_columns(own, 0, count), mask))
        return vstack(tops, format="csr")

    return Sparse.from_blocks(first.numbers().map(best), last.column_cuts)
