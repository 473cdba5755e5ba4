"""The inputs of a run, as ingest leaves them."""

from dataclasses import dataclass

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.models.network import Network


@dataclass
class Snapshot:
    full: Network
    holdout: Network
    """The data before the cut-off."""
    held_out: Network
    """The ratings after it."""
    seen: Sparse | None
    """The pairs that keep an item out of a user's lists, each with its age in days."""
    holdout_seen: Sparse | None
    listable: Dense | None
    """True for the items that some list may hold. None where all may."""
