"""Cuts numbered rows into the holdout and full views. Duplicates are merged after the cut."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.blocks import Blocks, Dense, Sparse
from recsys_spark.blocks.nodes import Nodes
from recsys_spark.blocks.numbering import Columns
from recsys_spark.config.pipeline import EvaluationSettings
from recsys_spark.kernels.hashing import uniform
from recsys_spark.models.network import ITEM, RATINGS, TRUST, USER, Network, Relation
from recsys_spark.stages.merging import Merged, Scale
from recsys_spark.stages.snapshot import Snapshot

TEST = "test ratings"
"""The name under which a user's own test file comes. It replaces the holdout."""
_SHARE_BY_TIME, _SHARE_BY_HASH = 0.05, 0.2
_OUTLIERS = 0.001
"""A stray 99 among ratings of 1 to 5 must not stretch the scale."""
_SKETCH = 4096


@dataclass
class Views:
    nodes: dict[str, Nodes]
    rows: Mapping[str, Blocks[Columns]]
    relations: Mapping[str, tuple[str, str]]
    columns: Mapping[str, Sequence[str]]
    """The names of each input's columns."""
    cutoff: float | None = None
    duplicates: dict[str, int] = field(default_factory=dict)

    def snapshot(self, evaluation: EvaluationSettings, as_of: float) -> Snapshot:
        snapshot = Snapshot(Network(self.nodes), Network(self.nodes), Network(self.nodes))
        if RATINGS in self.relations:
            self._add_ratings(snapshot, evaluation, as_of)
        for name, (source, target) in self.relations.items():
            if name != RATINGS:
                matrices = self._edges(name)
                snapshot.full.edges[name] = Relation(source, target, matrices["full"])
                snapshot.holdout.edges[name] = Relation(source, target, matrices.get("holdout", matrices["full"]))
        return snapshot

    def _add_ratings(self, snapshot: Snapshot, evaluation: EvaluationSettings, as_of: float) -> None:
        rows, columns, items = self.rows[RATINGS], self.columns[RATINGS], len(self.nodes[ITEM])
        full_scale = _scale(rows, columns, None)
        splits = evaluation.users > 0 and TEST not in self.rows
        share, keys = 0.0, None
        if splits:
            self.cutoff = _cutoff(rows, evaluation, full_scale.newest) if "time" in columns else None
            share = evaluation.holdout or _SHARE_BY_HASH
            keys = self.nodes[ITEM].keys if self.cutoff is None else None
        cutoff = self.cutoff
        holdout_scale = full_scale if cutoff is None else _scale(rows, columns, cutoff)

        def split(block: Columns, users: range, user_keys: np.ndarray | None = None) -> dict[str, csr_array]:
            shape = len(users), items
            views: dict[str, tuple[np.ndarray, Scale, float]] = {
                "full": (np.ones(len(block["source"]), bool), full_scale, as_of)
            }
            if splits:
                if keys is not None and user_keys is not None:
                    before = uniform(user_keys.take(block["source"]), keys.whole().take(block["target"])) >= share
                else:
                    before = block["time"] <= cutoff
                views |= {"holdout": (before, holdout_scale, cutoff or as_of), "held_out": (~before, full_scale, as_of)}
            found: dict[str, csr_array] = {}
            for view, (kept, scale, now) in views.items():
                merged = Merged(block, shape, kept)
                found |= {f"{view}.{name}": matrix for name, matrix in merged.feedback(scale).items()}
                if view != "held_out" and {"seen", "time"} & block.keys():
                    seen = Merged(block, shape, kept & block["seen"]) if "seen" in block else merged
                    found[f"{view}.seen"] = seen.ages(now) if "time" in block else seen.matrix()
            return found

        matrices = self._matrices(RATINGS, split, *([] if keys is None else [self.nodes[USER].keys]))
        if TEST in self.rows:
            test_scale = full_scale if "rating" in self.columns[TEST] else Scale()
            tested = self._matrices(TEST, lambda block, users: Merged(block, (len(users), items)).feedback(test_scale))
            matrices |= {name.replace("full.", "holdout."): matrix for name, matrix in matrices.items()}
            matrices |= {f"held_out.{name}": matrix for name, matrix in tested.items()}
        for name, matrix in matrices.items():
            view, part = name.split(".")
            if part != "seen":
                setattr(getattr(snapshot, view), part, matrix)
        snapshot.full.scale, snapshot.holdout.scale = full_scale.ratings, holdout_scale.ratings
        snapshot.seen = matrices.get("full.seen", snapshot.full.feedback)
        snapshot.holdout_seen = matrices.get("holdout.seen", snapshot.holdout.feedback)

    def _edges(self, name: str) -> dict[str, Sparse]:
        cutoff, targets = self.cutoff, len(self.nodes[self.relations[name][1]])

        def merge(block: Columns, sources: range) -> dict[str, csr_array]:
            kept = (block["source"] + sources.start != block["target"]) | (name != TRUST)
            dated = cutoff is not None and "time" in block
            views = {"full": kept} | ({"holdout": kept & (block["time"] <= cutoff)} if dated else {})
            return {
                view: Merged(block, (len(sources), targets), rows).edges(latest_wins=name == TRUST)
                for view, rows in views.items()
            }

        return self._matrices(name, merge)

    def _matrices(self, name: str, make: Callable[..., dict[str, csr_array]], *aligned: Dense) -> dict[str, Sparse]:
        def make_and_count(block: Columns, *others: object) -> dict[str, csr_array | np.ndarray]:
            repeated = (block["source"][1:] == block["source"][:-1]) & (block["target"][1:] == block["target"][:-1])
            return {**make(block, *others), "repeats": np.array([repeated.sum()])}

        rows = self.rows[name]
        made = rows.map_named(make_and_count, rows.numbers(), *aligned)
        self.duplicates[name] = int(made.pop("repeats").whole().sum())
        column_cuts = self.nodes[self.relations.get(name, (USER, ITEM))[1]].cuts
        return {key: Sparse.from_blocks(blocks, column_cuts) for key, blocks in made.items()}


def _cutoff(rows: Blocks[Columns], evaluation: EvaluationSettings, newest: float) -> float | None:
    """None where all times are equal."""
    if evaluation.cutoff:
        return evaluation.cutoff.timestamp()
    (cutoff,) = _quantiles(rows, lambda block: block["time"], [1 - (evaluation.holdout or _SHARE_BY_TIME)])
    if cutoff < newest:
        return cutoff
    # The newest time alone has more than the share, as with a few days of dates. Hold out just that.
    before = max(rows.collect(lambda block: block["time"][block["time"] < newest].max(initial=-np.inf)))
    return float(before) if np.isfinite(before) else None


def _scale(rows: Blocks[Columns], columns: Sequence[str], cutoff: float | None) -> Scale:
    """From the rows up to `cutoff` alone, so that later rows cannot change the holdout view."""

    def known(name: str) -> Callable[[Columns], np.ndarray]:
        return lambda block: block[name] if cutoff is None else block[name][block["time"] <= cutoff]

    newest = _quantiles(rows, known("time"), [1])[0] if "time" in columns else 0.0
    if "rating" in columns:
        low, high, lowest, highest = _quantiles(rows, known("rating"), [_OUTLIERS, 1 - _OUTLIERS, 0, 1])
        span = high - low
        # A rare level near the others is part of the scale.
        return Scale((lowest if low - lowest <= span else low, highest if highest - high <= span else high), 1, newest)
    if "weight" in columns:
        weights = known("weight")
        return Scale(None, _quantiles(rows, lambda block: (w := weights(block))[w > 0], [0.1])[0] or 1, newest)
    return Scale(newest=newest)


def _quantiles(rows: Blocks[Columns], pick: Callable[[Columns], np.ndarray], shares: Sequence[float]) -> list[float]:
    """Values that occur, from an even sample of each block's sorted values. The least and greatest are exact."""

    def sketch(block: Columns) -> tuple[np.ndarray, np.ndarray]:
        values = np.sort(pick(block))
        places = np.linspace(0, len(values) - 1, min(len(values), _SKETCH)).round().astype(int)
        return values[places], np.diff(places, prepend=-1)

    values, weights = map(np.concatenate, zip(*rows.collect(sketch), strict=True))
    if not len(values):
        return [0.0] * len(shares)
    return np.quantile(values, shares, weights=weights, method="inverted_cdf").tolist()
