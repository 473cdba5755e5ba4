"""Sums small regression trees over many rows, several times faster than walking each row down each tree.

As in QuickScorer (Lucchese et al. 2015), a row starts with one bit for each leaf, left to right. Every split that
sends it right clears the leaves on its left, and the lowest bit left is its leaf. That has no branches, so it
runs on eight rows at a time.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

MOST_LEAVES = 32
_TILE = 256


@dataclass
class Forest:
    """Tree t has the splits starts[t] to starts[t + 1]."""

    starts: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    survivors: np.ndarray
    """The leaves that a row can still reach after going right."""
    leaves: np.ndarray

    @classmethod
    def from_lightgbm(cls, dump: dict[str, Any]) -> "Forest":
        """From `Booster.dump_model()`, for numeric features with no missing values."""
        splits: list[tuple[int, float, int]] = []
        starts, leaves = [0], np.zeros((len(dump["tree_info"]), MOST_LEAVES), np.float32)

        def walk(node: dict[str, Any], values: np.ndarray, first: int) -> int:
            if "leaf_value" in node:
                values[first] = node["leaf_value"]
                return first + 1
            middle = walk(node["left_child"], values, first)
            splits.append((node["split_feature"], node["threshold"], (1 << 32) - 1 - (1 << middle) + (1 << first)))
            return walk(node["right_child"], values, middle)

        for tree, values in zip(dump["tree_info"], leaves, strict=True):
            walk(tree["tree_structure"], values, 0)
            starts.append(len(splits))
        features, exact, survivors = np.array(splits, np.float64).reshape(-1, 3).T
        # Rounded down, so that a float32 exceeds it exactly when it exceeds the float64.
        nearest = exact.astype(np.float32)
        thresholds = np.where(nearest > exact, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        return cls(np.array(starts), features.astype(np.int64), thresholds, survivors.astype(np.uint32), leaves)

    def predict(self, columns: np.ndarray) -> np.ndarray:
        """`columns` is float32, features × rows."""
        columns = np.ascontiguousarray(columns, np.float32)
        return _predict(self.starts, self.features, self.thresholds, self.survivors, self.leaves, columns)


@njit(nogil=True, cache=True)
def _predict(
    starts: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    survivors: np.ndarray,
    leaves: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    rows = columns.shape[1]
    totals = np.zeros(rows + _TILE, np.float32)
    tile, reachable = np.zeros((len(columns), _TILE), np.float32), np.empty(_TILE, np.uint32)
    everything = np.uint32(0xFFFFFFFF)
    for first in range(0, rows, _TILE):
        for feature in range(len(columns)):
            for row in range(min(_TILE, rows - first)):
                tile[feature, row] = columns[feature, first + row]
        total = totals[first:]
        for tree in range(len(leaves)):
            reachable[:] = everything
            for split in range(starts[tree], starts[tree + 1]):
                feature, threshold, right = uint64(features[split]), thresholds[split], survivors[split]
                for row in range(_TILE):
                    reachable[row] &= right if tile[feature, row] > threshold else everything
            for row in range(_TILE):
                total[row] += leaves[tree, uint64(trailing_zeros(reachable[row]))]
    return totals[:rows]
