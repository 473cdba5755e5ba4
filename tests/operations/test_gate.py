import pytest

from recsys_spark.errors import Refused

MAX_AGE = 'max_age = "2 days"'


@pytest.mark.parametrize(
    ("tonight", "setting"),
    [
        ({"rows": 500}, "min_volume"),
        ({"age_days": 3}, "max_age"),
        ({"rejected": 100}, "max_rejects_rise"),
        ({"health": {"served": 400}}, "min_volume"),
        ({"health": {"short": 600}}, "max_list_change"),
        ({"health": {"fallback_rows": 9000}}, "max_list_change"),
        ({"health": {"distinct_items": 12}}, "min_variety"),
        ({"ndcg": 0.05}, "min_quality"),
        ({"gain": -0.02}, "beat_popular"),
    ],
)
def test_a_bad_night_is_refused_and_yesterday_stays_live(nights, tonight, setting):
    nights.configure(MAX_AGE)
    nights.publish(0)
    with pytest.raises(Refused, match=setting):
        nights.publish(1, **tonight)
    assert nights.statuses() == ["live", "refused"]
    assert nights.served_from() == {"night-0"}
    for table in ("metrics", "rejects"):
        assert {row["run_id"] for row in nights.rows(table)} == {"night-0", "night-1"}


@pytest.mark.parametrize(
    ("yesterday", "tonight"),
    [
        ({}, {"rows": 900, "age_days": 1, "rejected": 10, "ndcg": 0.09}),
        ({"rows": 12}, {"rows": 8, "rejected": 2}),
        ({"stderr": 0.03}, {"ndcg": 0.05, "gain": -0.02, "stderr": 0.03}),
        ({"gain": -0.02}, {"gain": -0.02}),
        ({"health": {"users": 3, "served": 1, "rows": 1}}, {"health": {"users": 3, "served": 0, "rows": 0}}),
    ],
    ids=["small changes", "tiny input", "few held-out users", "always behind popularity", "tiny lists"],
)
def test_noise_passes(nights, yesterday, tonight):
    nights.configure(MAX_AGE)
    nights.publish(0, **yesterday)
    nights.publish(1, **tonight)
    assert nights.statuses() == ["superseded", "live"]


def test_a_first_release_must_serve_its_users(nights):
    with pytest.raises(Refused, match="serves 0 of 1,000"):
        nights.publish(0, health={"served": 0, "rows": 0})


def test_growth_can_be_bounded(nights):
    nights.configure("[gate]\nmax_volume = 1.5")
    nights.publish(0)
    with pytest.raises(Refused, match="max_volume"):
        nights.publish(1, rows=2000)


def test_force_publishes_a_refused_run_and_says_so(nights):
    nights.publish(0)
    with pytest.raises(Refused):
        nights.publish(1, rows=500)
    nights.publish(1, rows=500, force=True)
    assert nights.served_from() == {"night-1"}
    assert any((row["reason"] or "").startswith("forced: input ratings") for row in nights.rows("releases"))
    assert len(nights.rows("rejects")) == 2
