import tomllib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys_spark.config.pipeline import Pipeline
from recsys_spark.errors import InputError
from recsys_spark.synthetic import write_dataset


@given(users=st.integers(2, 60), items=st.integers(4, 400), share=st.floats(0, 1))
def test_counts_are_exact_and_pairs_distinct(tmp_path_factory, users, items, share):
    ratings, trust = (max(1, int(share * users * (targets // 2))) for targets in (items, users))
    folder = write_dataset(tmp_path_factory.mktemp("shop"), users, items, ratings, trust).parent

    rated, edges = pd.read_parquet(folder / "ratings.parquet"), pd.read_parquet(folder / "trust.parquet")
    assert len(rated) == len(rated.drop_duplicates(["user", "item"])) == ratings
    assert len(edges) == len(edges.drop_duplicates().query("truster != trustee")) == trust
    assert rated.rating.between(1, 5).all()
    assert rated.item.max() < items


def test_the_seed_decides_everything(tmp_path):
    def contents(name, seed):
        folder = write_dataset(tmp_path / name, 50, 40, 300, seed=seed, format="csv").parent
        return {file.name: file.read_bytes() for file in folder.iterdir()}

    assert contents("a", 1) == contents("b", 1) != contents("c", 2)


def test_the_pipeline_file_names_every_file(tmp_path):
    pipeline = Pipeline.parse(tomllib.loads(write_dataset(tmp_path, 50, 40, 300).read_text()), "pipeline")
    assert {source.path for source in pipeline.inputs.values()} == {file.name for file in tmp_path.glob("*.parquet")}


def test_activity_is_skewed_and_trust_follows_taste(tmp_path):
    write_dataset(tmp_path)
    rated, edges = pd.read_parquet(tmp_path / "ratings.parquet"), pd.read_parquet(tmp_path / "trust.parquet")
    for counts in (rated.user.value_counts(), rated.item.value_counts(), edges.trustee.value_counts()):
        assert counts.max() > 5 * counts.median()

    liked = pd.crosstab(rated.user, rated.item, rated.rating >= 4, aggfunc="max").reindex(range(2000)).eq(True).values
    strangers = np.random.default_rng(0).permutation(edges.trustee)
    assert (liked[edges.truster] & liked[edges.trustee]).sum() > 2 * (liked[edges.truster] & liked[strangers]).sum()


def test_impossible_sizes_are_refused(tmp_path):
    with pytest.raises(InputError, match="ratings must be from 1 to 50 "):
        write_dataset(tmp_path, users=10, items=10, ratings=51)
