"""Matrices cut into row blocks, and the few operations that run a function on each.

Only this package knows where blocks live. Five users cut at [0, 2, 5], rating four items:

    block 0   u0  x . x .        ratings.map(solve) runs `solve` once per block, in a thread or a Spark task.
              u1  . . x .        Inside it, item_factors.touched(block) gives block 0 the rows i0 and i2,
    block 1   u2  . x . .        with its columns renumbered to match (routing), or simply all four rows
              u3  . x . x        while the item factors are small (broadcast).
              u4  x . . x

Every matrix whose rows are users has the same cuts, so block i of each lines up.
"""

from recsys_spark.blocks.engine import Budget, Cluster, Engine, Local
from recsys_spark.blocks.rows import Blocks, Dense, balanced_cuts
from recsys_spark.blocks.sparse import Sparse

__all__ = ["Blocks", "Budget", "Cluster", "Dense", "Engine", "Local", "Sparse", "balanced_cuts"]
