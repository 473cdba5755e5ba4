"""One run with many lists, each under another rule."""

import pandas as pd
import pytest

from recsys_spark.errors import InputError
from tests.pipelines import ALS, run_pipeline, staged, taste_groups

BEST_SELLER, UNRATED, DELISTED = "i0", "fresh", "i59"
LISTS = {
    "plain": {"k": 5, "categories": 4},
    "stock": {"k": 5, "where": "item.in_stock and item.released <= :as_of"},
    "local": {"k": 50, "where": "item.country = user.country or item.country = 'any'"},
    "german": {"k": 2, "users": "user.country = 'DE'"},
    "varied": {"k": 6, "max_per_category": 2},
    "again": {"k": 60, "repeats": True},
    "rested": {"k": 60, "repeat_after_days": 30},
}


@pytest.fixture(scope="module")
def shop():
    ratings = taste_groups()
    fans = pd.DataFrame({"user": [f"u{user}" for user in range(0, 120, 3)], "item": BEST_SELLER})
    ratings = pd.concat([ratings, fans]).drop_duplicates().reset_index(drop=True)
    ratings["time"] = pd.Timestamp("2025-12-31") - pd.to_timedelta(ratings.index % 60 + 0.5, "D")
    items = pd.DataFrame({"item": [*(f"i{item}" for item in range(59)), UNRATED]})
    items = items.assign(
        title="Title of " + items["item"],
        in_stock=items["item"] != BEST_SELLER,
        released=pd.to_datetime(["2030-01-01" if item == "i4" else "2020-01-01" for item in items["item"]]),
        country=[("DE", "FR", "any")[place % 3] for place in range(60)],
        category=[f"c{place % 4}" for place in range(59)] + ["c1"],
    )
    users = pd.DataFrame({"user": ["u0", "u1", "u2", "idle"], "country": ["DE", "FR", "DE", "FR"]})
    friends = [("loner", "u3"), *(("social", f"u{user}") for user in range(0, 40, 4))]
    return ratings, items, users, pd.DataFrame(friends, columns=["truster", "trustee"])


@pytest.fixture(scope="module")
def run(spark, shop, tmp_path_factory):
    ratings, items, users, trust = shop
    return run_pipeline(
        spark,
        tmp_path_factory.mktemp("shop"),
        ratings=ratings,
        trust=trust,
        relations={"category": {"path": items[["item", "category"]], "source": "item", "target": "category"}},
        nodes={"item": {"path": items, "label": "title"}, "user": users},
        models=ALS,
        lists={name: {"model": "als", **settings} for name, settings in LISTS.items()},
    )


@pytest.fixture(scope="module")
def lists(run):
    return dict(iter(staged(run).groupby("list")))


def test_lists_are_unique_ranked_and_unseen(lists, shop):
    for name, rows in lists.items():
        assert not rows.duplicated(["user", "item"]).any()
        assert (rows["rank"] == rows.groupby("user").cumcount() + 1).all()
        assert rows.merge(shop[0]).empty == (name not in ("again", "rested"))


@pytest.mark.parametrize("table", ["recommendations", "category_recommendations", "popular"])
def test_a_withdrawn_item_is_gone_from_every_table(run, table):
    rows = staged(run, table)
    assert BEST_SELLER in set(rows[rows.list == "plain"]["item"])
    assert not {BEST_SELLER, "i4"} & set(rows[rows.list == "stock"]["item"])
    assert DELISTED not in set(rows["item"])


def test_lists_refill_and_everyone_has_one(lists):
    sizes = lists["stock"].groupby("user").size()
    assert (len(sizes), set(sizes)) == (123, {5})


def test_items_follow_a_users_attribute(lists, shop):
    ratings, items, _, _ = shop
    for user, countries in {"u0": ["DE", "any"], "u1": ["FR", "any"], "u9": ["any"]}.items():
        eligible = set(items[items.country.isin(countries)]["item"]) - set(ratings[ratings.user == user]["item"])
        assert set(lists["local"].query("user == @user")["item"]) == eligible


def test_only_chosen_users_are_served(lists):
    assert set(lists["german"].user) == {"u0", "u2"}


def test_a_cap_per_category_still_fills_the_list(lists, shop):
    rows = lists["varied"].merge(shop[1])
    assert rows.groupby(["user", "category"]).size().max() == 2
    assert set(rows.groupby("user").size()) == {6}


def test_repeats_at_once_or_after_a_cool_off(lists, shop):
    ratings = shop[0][shop[0]["item"] != DELISTED]
    assert len(lists["again"].merge(ratings)) == len(ratings)
    old = ratings.time <= pd.Timestamp("2026-01-01") - pd.Timedelta(days=30)
    assert sorted(lists["rested"].merge(ratings).time) == sorted(ratings.time[old])


def test_cold_users_get_full_lists_with_their_source_named(lists):
    sources = lists["plain"].groupby("user").source.agg(list)
    assert sources["social"] == sources["loner"] == ["trust"] * 5
    assert sources["idle"] == ["popular"] * 5


def test_an_item_with_attributes_and_no_ratings_can_be_listed(lists):
    rows = lists["again"].query("item == @UNRATED and user == 'u1'")
    assert rows[["source", "reason_category"]].to_numpy().tolist() == [["category", "c1"]]


def test_reasons_are_true_and_reveal_no_one(lists, shop):
    ratings, _, _, trust = shop
    rows = lists["plain"]
    assert rows.reason.notna().all()
    assert set(rows.query("user == 'loner'").reason_kind) == {"general"}
    counted = rows.query("reason_kind == 'trust'")
    likes = ratings[ratings.user.isin(trust.query("truster == 'social'").trustee)].groupby("item").size()
    assert len(counted) > 0
    assert counted.reason_count.tolist() == likes[counted["item"]].tolist()
    by_item = rows.query("reason_kind == 'item' and reason_item != @DELISTED")
    assert len(by_item.merge(ratings, left_on=["user", "reason_item"], right_on=["user", "item"])) == len(by_item) > 0
    assert (by_item.reason == "Because you liked Title of " + by_item.reason_item).all()


def test_category_lists_keep_to_active_categories(run, shop):
    rows = staged(run, "category_recommendations").query("list == 'plain'")
    assert len(rows.merge(shop[1], on=["item", "category"])) == len(rows)
    assert set(rows.query("user == 'u1'").category) == {"c1"}


def test_a_misspelt_attribute_is_one_line(spark, shop, tmp_path):
    with pytest.raises(InputError, match=r"lists\.a\.where.*in_stock") as error:
        run_pipeline(spark, tmp_path, ratings=shop[0], nodes={"item": shop[1]}, lists={"a": {"where": "item.instock"}})
    assert "\n" not in str(error.value)
