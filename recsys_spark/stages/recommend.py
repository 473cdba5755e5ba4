"""Makes every list from the full view, and stages the tables that hold them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from recsys_spark.blocks import Blocks, Sparse
from recsys_spark.blocks.sparse import best_of_rows, only, ranks_of, row_of_entries, values_at, with_values
from recsys_spark.config.pipeline import BLEND, POPULAR, ListSettings
from recsys_spark.kernels.hashing import uniform
from recsys_spark.location import Location
from recsys_spark.models.network import CATEGORY, ITEM, LIKED, USER
from recsys_spark.models.serving import Cap, Chain, Lists, batch_for, batches, fill
from recsys_spark.stages.manifest import ListHealth
from recsys_spark.stages.panel import barred
from recsys_spark.stages.rankers import Rankers
from recsys_spark.stages.reasons import Reasons
from recsys_spark.stages.run import Run
from recsys_spark.stages.snapshot import Rule
from recsys_spark.stages.staging import stage_blocks, staged_table

_FEWEST_USERS, _MOST_ROWS = 2048, 500_000
"""Served by one task, and so in one file."""
_ENOUGH_TASKS = 16
_SAMPLED_USERS, _SAMPLED_HISTORY = 8, 12


def recommend(run: Run) -> None:
    for table in ("recommendations", "category_recommendations", "popular", "samples"):
        run.staged(table).delete()
    health = {}
    if run.snapshot.seen is not None:
        network, evaluation, rankers = run.network("full"), run.evaluation(), Rankers(run, "full")
        reasons, categories = Reasons.of(run.snapshot), network.between(ITEM, CATEGORY)
        for name, settings in run.pipeline.lists.items():
            model = settings.model or evaluation.best
            # The blend learned to compare items across the catalogue, and costs several models for each list.
            plain = evaluation.best_single if model == BLEND else model
            maker = _ListMaker(
                name=name,
                settings=settings,
                rule=run.snapshot.rules[name],
                chain=rankers.chain(model),
                category_chain={source: rankers.models[source] for source in (plain, POPULAR)},
                seen=run.snapshot.seen,
                history=network.positive,
                categories=categories,
                members=None if categories is None else categories.T,
                reasons=reasons,
                tables=run.staged("recommendations"),
                category_tables=run.staged("category_recommendations"),
            )
            health[name] = _make(maker, model).model_dump()
            _stage_popular(maker, run.staged("popular"))
        _stage_samples(run)
    (run.folder / "lists.json").write_json(health)


@dataclass
class _ListMaker:
    name: str
    settings: ListSettings
    rule: Rule
    chain: Chain
    category_chain: Chain
    seen: Sparse
    history: Sparse
    categories: Sparse | None
    members: Sparse | None
    """Items × categories, and its transpose."""
    reasons: Reasons
    tables: Location
    category_tables: Location

    @property
    def ids(self) -> dict[str, Blocks[pa.Array]]:
        return self.reasons.ids

    @property
    def cap(self) -> Cap | None:
        most = self.settings.max_per_category
        return Cap(most, self.categories.whole()) if most and self.categories is not None else None

    def stage(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Write these users' lists. Returns the counts of `ListHealth`, and a bit for each item listed."""
        file, k = f"{self.name}-{users[0]:010}.parquet", self.settings.k
        counts, listed = np.zeros(5, np.int64), np.zeros(self.seen.shape[1], bool)
        tables: list[pa.Table] = []
        category_tables: list[pa.Table] = []
        for members, allowed in self._groups(users):
            for batch in batches(members, batch_for(k)):
                lists = fill(self.chain, batch, k, barred(self.seen.take(batch), self.settings), allowed, self.cap)
                tables.append(staged_table("recommendations", **self._columns(self.chain, batch, lists)))
                lengths = np.diff(lists.ranked.indptr)
                counts += [
                    len(batch),
                    (lengths > 0).sum(),
                    (lengths < k).sum(),
                    lengths.sum(),
                    (lists.sources > 0).sum(),
                ]
                listed[lists.ranked.indices] = True
            category_tables += self._category_tables(members, allowed)
        for folder, pieces in ((self.tables, tables), (self.category_tables, category_tables)):
            if pieces:
                (folder / file).write_parquet(pa.concat_tables(pieces))
        return counts, np.packbits(listed)

    def _groups(self, users: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        rule = self.rule
        if rule.served is not None:
            users = users[rule.served.take(users)]
        groups = np.full(len(users), rule.stranger_group) if rule.groups is None else rule.groups.take(users)
        for group in np.unique(groups):
            yield users[groups == group], rule.mask(group)

    def _category_tables(self, users: np.ndarray, allowed: np.ndarray | None) -> Iterator[pa.Table]:
        if self.categories is None or self.members is None or not self.settings.categories:
            return
        history, categories = self.categories.touched(self.history.take(users))
        fans = best_of_rows(history.sign() @ categories.sign(), self.settings.categories).T.tocsr()
        wanted, seen = np.flatnonzero(np.diff(fans.indptr)), barred(self.seen.take(users), self.settings)
        members = self.members.take(wanted)
        for place, category in enumerate(self.ids[CATEGORY].take(wanted).to_pylist()):
            inside = np.zeros(seen.shape[1], bool)
            inside[members.indices[members.indptr[place] : members.indptr[place + 1]]] = True
            inside &= True if allowed is None else allowed
            for rows in batches(fans.indices[fans.indptr[wanted[place]] : fans.indptr[wanted[place] + 1]]):
                lists = fill(self.category_chain, users[rows], self.settings.k, seen[rows], inside)
                columns = self._columns(self.category_chain, users[rows], lists)
                yield staged_table("category_recommendations", category=category, **columns)

    def _columns(self, chain: Chain, users: np.ndarray, lists: Lists) -> dict[str, object]:
        return {
            "user": self.ids[USER].take(users).take(row_of_entries(lists.ranked)),
            "source": pa.array(list(chain)).take(lists.sources),
            **self.ranked_columns(lists.ranked),
            **self.reasons.columns(chain, users, lists),
        }

    def ranked_columns(self, ranked: csr_array) -> dict[str, object]:
        items = self.ids[ITEM].take(ranked.indices)
        return {"list": self.name, "rank": ranks_of(ranked), "item": items, "score": ranked.data}


def _make(maker: _ListMaker, model: str) -> ListHealth:
    total = len(maker.seen)
    served = total if maker.rule.served is None else max(1, int(maker.rule.served.sum(np.count_nonzero)))
    size = max(_FEWEST_USERS, min(-(-served // _ENOUGH_TASKS), _MOST_ROWS // maker.settings.k)) * total // served
    starts = range(0, total, size)
    results = maker.seen.engine.run(
        lambda index: maker.stage(np.arange(starts[index], min(starts[index] + size, total))), len(starts)
    )
    counts, listed = zip(*results, strict=True)
    named = dict(
        zip(("users", "served", "short", "rows", "fallback_rows"), np.sum(counts, axis=0).tolist(), strict=True)
    )
    return ListHealth(model=model, distinct_items=int(np.bitwise_count(np.bitwise_or.reduce(listed)).sum()), **named)


def _stage_popular(maker: _ListMaker, folder: Location) -> None:
    """For users whom the tables do not know, and whose attributes are therefore unknown too."""
    k, rule, popular, nobody = maker.settings.k, maker.rule, maker.category_chain[POPULAR], np.zeros(1, int)

    def overall(_: int) -> None:
        nothing = csr_array((1, maker.seen.shape[1]), dtype=np.float32)
        ranked = fill({POPULAR: popular}, nobody, k, nothing, rule.mask(rule.stranger_group), maker.cap).ranked
        table = staged_table("popular", category=None, **maker.ranked_columns(ranked))
        (folder / f"{maker.name}.parquet").write_parquet(table)

    def by_category(members: csr_array, ids: pa.Array) -> pa.Table:
        if (allowed := rule.mask(rule.stranger_group)) is not None:
            members = only(members, allowed[members.indices])
        ranked = best_of_rows(with_values(members, popular.score(nobody, members)), k)  # type: ignore[union-attr]
        return staged_table("popular", category=ids.take(row_of_entries(ranked)), **maker.ranked_columns(ranked))

    maker.seen.engine.run(overall, 1)
    if maker.members is not None:
        stage_blocks(folder, f"{maker.name}-category", by_category, maker.members, maker.ids[CATEGORY])


def _stage_samples(run: Run) -> None:
    """A few users' histories, for the report. Chosen by hash, so they are mostly the same each night."""
    network = run.network("full")

    def lowest(keys: np.ndarray, history: csr_array, numbers: range) -> list[tuple[float, int]]:
        luck = uniform(keys, 0) + (np.diff(history.indptr) < 3)
        return [(luck[row], numbers[row]) for row in np.argsort(luck)[:_SAMPLED_USERS]]

    drawn = sorted(network.nodes[USER].keys.sum(lowest, network.positive, network.positive.numbers()))
    users = np.sort([number for _, number in drawn[:_SAMPLED_USERS]])
    history = best_of_rows(network.preferences.take(users), _SAMPLED_HISTORY)
    rows = row_of_entries(history)
    table = staged_table(
        "samples",
        user=network.nodes[USER].ids.take(users).take(rows),
        item=network.nodes[ITEM].ids.take(history.indices),
        rating=None if network.ratings is None else values_at(network.ratings.take(users), rows, history.indices),
        liked=history.data >= LIKED,
    )
    (run.staged("samples") / "samples.parquet").write_parquet(table)
