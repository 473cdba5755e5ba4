"""Write a made-up shop of any size, and a pipeline file that names its inputs.

Every item has a category and one of four styles. Every user has three favourite categories, and a style of their
own in each category. Users mostly pick, and rate higher, items of their style, and trust others who share their style
in one favourite category. Memory grows with the users and items, but not with the ratings or the trust edges.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from recsys_spark.errors import InputError

_GOODS = {
    "Books": "Novel", "Music": "Album", "Kitchen": "Skillet", "Games": "Puzzle", "Clothing": "Jacket",
    "Garden": "Planter", "Toys": "Kite", "Coffee": "Roast", "Camping": "Tent", "Audio": "Speaker",
    "Shoes": "Boots", "Furniture": "Armchair", "Cycling": "Saddle", "Stationery": "Notebook", "Tools": "Chisel",
    "Lighting": "Lamp", "Tea": "Teapot", "Cameras": "Lens", "Luggage": "Satchel", "Pets": "Collar",
    "Crafts": "Yarn", "Watches": "Watch", "Bedding": "Quilt", "Fishing": "Reel",
}  # fmt: skip
_STYLES = ("Classic", "Modern", "Rustic", "Playful")
_COLOURS = ("Amber", "Cobalt", "Copper", "Crimson", "Indigo", "Ivory", "Moss", "Ochre", "Plum", "Saffron", "Slate")
_BRAND_STARTS = ("North", "Fern", "Oak", "Stone", "Bright", "Wild", "Salt", "Ember", "Frost", "Cedar", "Tide", "Moon")
_BRAND_ENDS = ("wind", "gate", "forge", "leaf", "peak", "brook", "craft", "light", "haven", "mill", "trail", "works")
_COUNTRIES = ("US", "DE", "GB", "IN", "BR", "JP", "FR", "CA")

_FAVOURITES = 3
_END, _SPAN = np.datetime64("2025-01-01T00:00:00"), 2 * 365 * 86_400
_CHUNK_ROWS = 1_000_000
_GUIDED_ROUNDS = 6

_PIPELINE = """\
warehouse = "warehouse"

[ratings]
path = "ratings.{format}"

[trust]
path = "trust.{format}"

[relations.category]
path = "item-category.{format}"
source = "item"
target = "category"

[relations.brand]
path = "item-brand.{format}"
source = "item"
target = "brand"

[nodes.item]
path = "items.{format}"
label = "title"

[nodes.user]
path = "users.{format}"
"""


def write_dataset(
    folder: str | Path,
    users: int = 2000,
    items: int = 1000,
    ratings: int = 40_000,
    trust: int | None = None,
    seed: int = 0,
    format: Literal["csv", "parquet"] = "parquet",
) -> Path:
    """Write exactly so many distinct ratings and trust edges (by default, four a user). Returns the pipeline file."""
    most_ratings, most_trust = users * (items // 2), users * (users // 2)
    trust = min(4 * users, most_trust) if trust is None else trust
    if users < 2 or items < len(_STYLES) or seed < 0:
        raise InputError(f"a data set needs at least 2 users and {len(_STYLES)} items, and a seed of 0 or more")
    for name, count, most in (("ratings", ratings, most_ratings), ("trust", trust, most_trust)):
        if not 1 <= count <= most:
            raise InputError(f"{name} must be from 1 to {most:,} for {users:,} users and {items:,} items")
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    shop = _Shop(users, items, np.random.default_rng(seed))
    tables = {
        "items": [shop.item_table()],
        "item-category": [shop.category_table()],
        "item-brand": [shop.brand_table()],
        "users": [shop.user_table()],
        "ratings": shop.rating_tables(ratings),
        "trust": shop.trust_tables(trust),
    }
    for name, chunks in tables.items():
        _write(chunks, folder / f"{name}.{format}")
    pipeline = folder / "pipeline.toml"
    pipeline.write_text(_PIPELINE.format(format=format))
    return pipeline


def _write(chunks: Iterable[pa.Table], file: Path) -> None:
    chunks = iter(chunks)
    first = next(chunks)
    open_writer = {".csv": pyarrow.csv.CSVWriter, ".parquet": pyarrow.parquet.ParquetWriter}[file.suffix]
    with open_writer(file, first.schema) as writer:
        writer.write_table(first)
        for chunk in chunks:
            writer.write_table(chunk)


def _zipf(sizes: np.ndarray, head: float, random: np.random.Generator) -> np.ndarray:
    """A place below each size, with the chance of place p falling as 1 / (p + head)."""
    places = head * np.expm1(random.random(sizes.shape) * np.log1p(sizes / head))
    return np.minimum(places.astype(np.int32), sizes - 1)


class _Niches:
    """The members of each niche (a category and a style), in a random order of fame."""

    def __init__(self, niches: np.ndarray, random: np.random.Generator) -> None:
        shuffled = random.permutation(np.arange(len(niches), dtype=np.int32))
        self._members, self._random = shuffled[np.argsort(niches[shuffled], kind="stable")], random
        self._sizes = np.bincount(niches)
        self._starts = self._sizes.cumsum() - self._sizes

    def draw(self, niches: np.ndarray) -> np.ndarray:
        return self._members[self._starts[niches] + _zipf(self._sizes[niches], 1, self._random)]


class _Shop:
    def __init__(self, users: int, items: int, random: np.random.Generator) -> None:
        self.users, self.items, self.random = users, items, random
        self.categories = min(len(_GOODS), max(1, round(items**0.5 / 3)))
        # The first items cover every niche, so that none is empty.
        covered = np.arange(self.categories * len(_STYLES))
        rest = self._some_categories(items - len(covered)) * len(_STYLES)
        self.niche = np.concatenate([covered, rest + random.integers(len(_STYLES), size=len(rest))]).astype(np.uint8)
        self.category, self.style = np.divmod(self.niche, len(_STYLES))
        self.quality = random.normal(0, 0.4, items)

        self.favourites = np.column_stack([self._some_categories(users) for _ in range(_FAVOURITES)])
        self.tastes = random.integers(len(_STYLES), size=(users, self.categories), dtype=np.uint8)
        self.generosity = random.normal(0, 0.4, users)
        self.activity = random.lognormal(0, 1, users)
        self.tenure = random.integers(_SPAN // 20, _SPAN, users, dtype=np.int32)

    def item_table(self) -> pa.Table:
        goods, colours = list(_GOODS.values()), self.random.choice(_COLOURS, self.items)
        looks = enumerate(zip(self.style, colours, self.category, strict=True))
        columns = {
            "item": np.arange(self.items, dtype=np.int32),
            "title": [f"{_STYLES[style]} {colour} {goods[kind]} No. {item}" for item, (style, colour, kind) in looks],
            "in_stock": self.random.random(self.items) < 0.95,
            "price": self.random.lognormal(3, 0.8, self.items).round(2),
        }
        return pa.table(columns)

    def category_table(self) -> pa.Table:
        """One item in ten is also filed under a second category."""
        second = self._some_categories(self.items)
        filed_twice = np.flatnonzero((self.random.random(self.items) < 0.1) & (second != self.category))
        names = pa.array(list(_GOODS)).take(np.concatenate([self.category, second[filed_twice]]))
        return pa.table({"item": np.concatenate([np.arange(self.items), filed_twice]).astype("i4"), "category": names})

    def brand_table(self) -> pa.Table:
        """Most items have the leading brand of their niche."""
        names = self.random.permutation([start + end for start in _BRAND_STARTS for end in _BRAND_ENDS])
        any_brand = self.random.integers(min(len(names), 2 * self.categories * len(_STYLES)), size=self.items)
        brands = np.where(self.random.random(self.items) < 0.6, self.niche, any_brand)
        return pa.table({"item": np.arange(self.items, dtype=np.int32), "brand": pa.array(names).take(brands)})

    def user_table(self) -> pa.Table:
        countries = pa.array(_COUNTRIES).take(_zipf(np.full(self.users, len(_COUNTRIES)), 1, self.random))
        return pa.table({"user": np.arange(self.users, dtype=np.int32), "country": countries})

    def rating_tables(self, total: int) -> Iterator[pa.Table]:
        random, shelves = self.random, _Niches(self.niche, self.random)

        def pick(user: np.ndarray) -> np.ndarray:
            category, browsing = self._some_favourites(user), random.random(len(user)) < 0.15
            category[browsing] = self._some_categories(int(browsing.sum()))
            any_style = random.integers(len(_STYLES), size=len(user), dtype=np.uint8)
            style = np.where(random.random(len(user)) < 0.7, self.tastes[user, category], any_style)
            return shelves.draw(category * len(_STYLES) + style)

        for user, item in self._distinct_pairs(total, self.items, pick):
            suits = self.tastes[user, self.category[item]] == self.style[item]
            opinion = 2.7 + 1.4 * suits + self.generosity[user] + self.quality[item] + random.normal(0, 0.6, len(user))
            time = pa.array(_END - random.integers(self.tenure[user]) - 1, pa.timestamp("s", "UTC"))
            yield pa.table(
                {"user": user, "item": item, "rating": opinion.round().clip(1, 5).astype("i4"), "time": time}
            )

    def trust_tables(self, total: int) -> Iterator[pa.Table]:
        niches = self.favourites * len(_STYLES) + np.take_along_axis(self.tastes, self.favourites, axis=1)
        fans = _Niches(niches.ravel(), self.random)

        def pick(user: np.ndarray) -> np.ndarray:
            return fans.draw(niches[user, self.random.integers(_FAVOURITES, size=len(user))]) // _FAVOURITES

        for truster, trustee in self._distinct_pairs(total, self.users, pick, loops=False):
            yield pa.table({"truster": truster, "trustee": trustee})

    def _some_categories(self, count: int) -> np.ndarray:
        return _zipf(np.full(count, self.categories), 4, self.random).astype(np.uint8)

    def _some_favourites(self, user: np.ndarray) -> np.ndarray:
        return self.favourites[user, self.random.integers(_FAVOURITES, size=len(user))]

    def _quotas(self, total: int, most: int) -> np.ndarray:
        """`total`, shared out by activity."""
        quotas = np.zeros(self.users, np.int64)
        while left := total - quotas.sum():
            wanting = np.flatnonzero(quotas < most)
            quotas[wanting] += self.random.multinomial(left, self.activity[wanting] / self.activity[wanting].sum())
            quotas = quotas.clip(max=most)
        return quotas

    def _distinct_pairs(
        self, total: int, targets: int, pick: Callable[[np.ndarray], np.ndarray], loops: bool = True
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Chunks of (users, targets). Repeats are drawn again: by `pick` at first, and in the end from all targets."""
        quotas = self._quotas(total, targets // 2)
        cuts = np.searchsorted(quotas.cumsum(), np.arange(_CHUNK_ROWS, total, _CHUNK_ROWS))
        for start, stop in pairwise([0, *cuts, self.users]):
            users, missing = np.arange(start, stop), quotas[start:stop]
            pairs = np.zeros(0, np.int64)
            finished: list[np.ndarray] = []
            while missing.any():
                user = np.repeat(users, missing)
                guided = len(finished) < _GUIDED_ROUNDS
                target = pick(user) if guided else self.random.integers(targets, size=len(user))
                pairs = np.sort(np.concatenate([pairs, (user << 32 | target)[loops | (user != target)]]))
                pairs = pairs[np.diff(pairs, prepend=-1) > 0]
                owner = (pairs >> 32) - start
                missing = np.where(missing, quotas[start:stop] - np.bincount(owner, minlength=len(users)), 0)
                finished.append(pairs[missing[owner] == 0])
                pairs = pairs[missing[owner] > 0]
            pairs = np.sort(np.concatenate([pairs, *finished]))
            yield (pairs >> 32).astype(np.int32), pairs.astype(np.int32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("folder")
    for name in ("users", "items", "ratings", "trust", "seed"):
        parser.add_argument(f"--{name}", type=int, metavar="N")
    parser.add_argument("--format", choices=("csv", "parquet"))
    try:
        print(write_dataset(**vars(parser.parse_args())))
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
