"""The inputs of a run, as ingest leaves them."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from recsys_spark.blocks import Blocks, Dense, Sparse
from recsys_spark.models.network import Network


@dataclass
class Rule:
    """Who gets a list, and what it may hold. Users with the same attributes form a group."""

    allowed: Sparse | None = None
    """Groups × items. None where every item is allowed."""
    groups: Dense | None = None
    """Each user's group. None where there is only one."""
    served: Dense | None = None
    """None where every user is served."""
    stranger_group: int = 0
    """The group of users whose attributes are unknown."""

    def mask(self, group: int) -> np.ndarray | None:
        """Called in a task: true for the items that `group` may get."""
        if self.allowed is None:
            return None
        mask = np.zeros(self.allowed.shape[1], bool)
        if group >= 0:
            mask[self.allowed.take(np.array([group])).indices] = True
        return mask


@dataclass
class Snapshot:
    full: Network
    holdout: Network
    """The data before the cut-off."""
    held_out: Network
    """The ratings after it."""
    seen: Sparse | None = None
    """The pairs that keep an item out of a user's lists. Where there are times, each holds its age in days."""
    holdout_seen: Sparse | None = None
    listable: Dense | None = None
    """True for the items that some list may hold. None where all may."""
    rules: dict[str, Rule] = field(default_factory=dict)
    labels: dict[str, Blocks[pa.Array]] = field(default_factory=dict)
    """By node type: a label for every node, which is its id where the node table has none."""

    def names(self, node_type: str) -> Blocks[pa.Array]:
        return self.labels.get(node_type, self.full.nodes[node_type].ids)
