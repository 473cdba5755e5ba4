"""What a model is: settings with a `fit`, which returns scorers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat
from scipy.sparse import csr_array

from recsys_spark.blocks import Dense
from recsys_spark.models.network import Network
from recsys_spark.settings import Settings


class Scorer(ABC):
    """Scores pairs of a user and an item. A dataclass, so that it can be saved. Its methods run inside tasks.

    `users` are ascending user numbers, and each matrix has a row for each of them and a column for every item.
    """

    @abstractmethod
    def score(self, users: np.ndarray, pairs: csr_array) -> np.ndarray:
        """A finite float32 for each entry of `pairs`, in their order."""


class Ranker(Scorer):
    @abstractmethod
    def top(self, users: np.ndarray, k: int, seen: csr_array, allowed: np.ndarray | None) -> csr_array:
        """Each user's k best items that are not in `seen` and are true in `allowed`, best first, ties by number.

        A row is short, or empty, where the model has no evidence for more.
        """

    def prepared(self, users: np.ndarray) -> "Ranker":
        """One for these users alone, where `top` and `score` have costly work to share."""
        return self

    def because(self, users: np.ndarray, pairs: csr_array, liked: csr_array) -> np.ndarray:
        """For each entry of `pairs`, the item in `liked` that did most for its score, or −1."""
        return np.full(pairs.nnz, -1, np.int32)


@dataclass
class Fitted:
    ranker: Ranker | None = None
    """Makes lists."""
    predictor: Scorer | None = None
    """Predicts ratings, for every pair of known nodes. The caller clips them to the scale."""
    factors: dict[str, Dense] = field(default_factory=dict)
    """By node type. They give embedding neighbours, and a later fit its start."""
    losses: list[float] = field(default_factory=list)
    """The objective after each iteration."""
    path_weights: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """Whatever was sampled, capped or pruned, for the run's report."""


class Model(Settings, ABC):
    """To add one: subclass this in a file of its own, and name it in `registry.KINDS`."""

    search: ClassVar[Mapping[str, tuple[Any, ...]]] = {}
    """The values that tuning may try for each setting, in order of size. The settings that matter most go first."""

    seed: int = 0
    half_life_days: PositiveFloat | None = None
    """An event counts half after this many days. By default, age does not matter."""

    @property
    def aims_at_ratings(self) -> bool:
        """Whether its lists only follow from its predictions, so that tuning should judge those."""
        return False

    def check(self, schema: "Schema") -> None:
        """Raise an InputError if these settings cannot work on such inputs. Runs before any data is read."""

    @abstractmethod
    def fit(self, network: Network, start: Mapping[str, Dense] | None = None) -> Fitted:
        """Runs on the driver, so it touches data only through tasks.

        `start` holds the `factors` of an earlier fit with the same settings, in this network's numbering, with
        zeros for new nodes.
        """


@dataclass(frozen=True)
class Schema:
    """What a pipeline file says about its network."""

    relations: Mapping[str, tuple[str, str]]
    """Source and target type by name, `ratings` and `trust` included."""
