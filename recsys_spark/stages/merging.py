"""Merges one block's rows into one entry per pair. The result never depends on the order of the rows."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks.numbering import Columns
from recsys_spark.blocks.sparse import only
from recsys_spark.models.network import DISLIKED, LIKED, LUKEWARM

DAY = 86_400
_LIKED_FROM, _DISLIKED_UP_TO = 0.7, 1 / 3
"""As shares of the rating scale: 4 and 5 of 1 to 5 are liked, and 1 and 2 are disliked."""


@dataclass(frozen=True)
class Scale:
    """What the numbers of one view mean."""

    ratings: tuple[float, float] | None = None
    unit_weight: float = 1.0
    """The weight of a plain event."""
    newest: float = 0.0


class Merged:
    """Some of a block's rows, grouped by pair. The last row of each group is the latest, then the largest."""

    def __init__(self, columns: Columns, shape: tuple[int, int], kept: np.ndarray | None = None) -> None:
        if kept is not None and not kept.all():
            places = np.flatnonzero(kept)
            columns = {name: values.take(places) for name, values in columns.items()}
        source, target = columns["source"], columns["target"]
        is_first = np.ones(len(source), bool)
        is_first[1:] = (source[1:] != source[:-1]) | (target[1:] != target[:-1])
        self._firsts = None if is_first.all() else np.flatnonzero(is_first)
        if self._firsts is not None:
            keys = [columns[name] for name in ("liked", "weight", "rating", "time") if name in columns]
            order = np.lexsort([*keys, np.cumsum(is_first)])
            columns = {name: values.take(order) for name, values in columns.items()}
        self.columns, self._shape = columns, shape
        self._indices = self.last(target)
        self._indptr = np.searchsorted(self.last(source), np.arange(shape[0] + 1, dtype=np.int32)).astype(np.int32)

    def __len__(self) -> int:
        return len(self._indices)

    def last(self, values: np.ndarray) -> np.ndarray:
        return values if self._firsts is None else values[np.append(self._firsts[1:], len(values)) - 1]

    def total(self, values: np.ndarray) -> np.ndarray:
        return values if self._firsts is None else np.add.reduceat(values, self._firsts, dtype=np.float64)

    def matrix(self, values: np.ndarray | None = None) -> csr_array:
        data = np.ones(len(self), np.float32) if values is None else values.astype(np.float32)
        return csr_array((data, self._indices, self._indptr), shape=self._shape)

    def ages(self, now: float) -> csr_array:
        return self.matrix((now - self.last(self.columns["time"])) / DAY)

    def edges(self, *, latest_wins: bool) -> csr_array:
        """An edge without a weight counts once, however often it is given. A weight of 0 is no edge."""
        if "weight" not in self.columns:
            return self.matrix()
        weights = self.matrix((self.last if latest_wins else self.total)(self.columns["weight"]))
        return only(weights, weights.data > 0)

    def feedback(self, scale: Scale) -> dict[str, csr_array]:
        """The matrices of a `Network`, by their names there."""
        found = {"ages": self.ages(scale.newest)} if "time" in self.columns else {}
        if scale.ratings is None:
            return found | {"feedback": self.matrix(self._event_strengths(scale.unit_weight))}
        ratings, (low, high) = self.last(self.columns["rating"]), scale.ratings
        if "liked" in self.columns:
            liked = self.last(self.columns["liked"])
        else:
            liked = (ratings >= low + _LIKED_FROM * (high - low)) & (ratings > 0)
        disliked = (ratings <= low + _DISLIKED_UP_TO * (high - low)) | (ratings <= 0)
        strengths = np.select([liked, disliked], [LIKED, DISLIKED], LUKEWARM)
        return found | {"feedback": self.matrix(strengths), "ratings": self.matrix(ratings)}

    def _event_strengths(self, unit_weight: float) -> np.ndarray | None:
        if self._firsts is None and not {"weight", "liked"} & self.columns.keys():
            return None
        weights = self.columns.get("weight", np.ones(len(self.columns["source"]))) / unit_weight
        total = self.total(weights)
        liked = self.total(self.columns["liked"]) > 0 if "liked" in self.columns else total > 0
        return np.select([liked, total < 0], [LIKED + np.log(np.maximum(total, 1)), DISLIKED], LUKEWARM)
