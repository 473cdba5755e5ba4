import pytest

from recsys_spark.errors import InputError
from recsys_spark.models.base import Schema
from recsys_spark.models.paths.language import is_round_trip, parse_path, paths_from, spell
from recsys_spark.models.paths.similarity import measure_for

SCHEMA = Schema(
    {
        "ratings": ("user", "item"),
        "trust": ("user", "user"),
        "category": ("item", "category"),
        "directed": ("person", "item"),
        "acted-in": ("person", "item"),
    }
)


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("item-category-item", "category> category<"),
        (" item - user - item ", "ratings< ratings>"),
        ("user-user-item", "trust> ratings>"),
        ("user-trust-user", "trust>"),
        ("user-trust-trust", "trust> trust>"),
        ("user-~trust-user-trust-user", "trust< trust>"),
        ("item-directed-person-acted-in-item", "directed< acted-in>"),
        ("item-directed-item", "directed< directed>"),
        ("item-~ratings-user", "ratings<"),
    ],
)
def test_reading(text, steps):
    assert " ".join(step.relation + "><"[step.backwards] for step in parse_path(text, SCHEMA)) == steps


def test_every_path_is_read_back_from_its_spelling():
    paths = [path for start in ("user", "item", "person") for path in paths_from(SCHEMA, start, 4)]
    assert len(set(paths)) == len(paths) > 200
    assert [parse_path(spell(path, SCHEMA), SCHEMA) for path in paths] == paths


def test_equal_ratings_mark_their_two_steps():
    path = parse_path("user=item-category-item=user", SCHEMA)
    assert [step.matched for step in path] == [True, False, False, True]
    assert is_round_trip(path)
    assert spell(path, SCHEMA) == "user=item-category-item=user"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "choose from: category, item, person, user"),
        ("film-user", "start with a node type"),
        ("user-category", "'category' cannot follow user; the valid steps are user-item, user-trust-user, user-~trust"),
        ("item-person", "several relations join item and person; .*item-acted-in-person, .*item-directed-person"),
        ("item-category-", "'' cannot follow category"),
        ("item", "1 to 8 steps"),
        ("item" + "-user-item" * 5, "1 to 8 steps"),
        ("user=item-user", "exactly two"),
        ("item=category=item", "between user and item"),
    ],
)
def test_a_wrong_path_is_told_what_is_valid(text, message):
    with pytest.raises(InputError, match=message):
        parse_path(text, SCHEMA)


def test_a_model_can_require_the_ends():
    with pytest.raises(InputError, match="from user to user"):
        parse_path("user-item", SCHEMA, "user", "user")


def test_pathsim_needs_a_round_trip():
    one_way = parse_path("user-user", SCHEMA)
    assert measure_for(one_way, None, SCHEMA) == "hetesim"
    with pytest.raises(InputError, match="such as user-trust-user-~trust-user"):
        measure_for(one_way, "pathsim", SCHEMA)
