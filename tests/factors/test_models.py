import numpy as np
import pytest
from scipy.sparse import block_diag, csr_array

from recsys_spark.blocks import Local
from recsys_spark.errors import InputError
from recsys_spark.models.base import Schema
from recsys_spark.models.registry import model_from
from tests.factors.planted import Society, all_scores, masked, random_edges, random_ratings
from tests.networks import SHARED_DATA, network_of, shared_set

VARIANTS = {
    "als": {"kind": "als"},
    "mf": {"kind": "mf"},
    "socialmf": {"kind": "socialmf"},
    "circles": {"kind": "circles", "min_ratings": 1},
    "cmf": {"kind": "cmf"},
    "logistic": {"kind": "cmf", "loss": "logistic", "relations": {"trust": {"loss": "logistic"}}},
    "poisson": {"kind": "cmf", "loss": "poisson", "relations": {"category": {"loss": "poisson"}}},
    "heteromf": {"kind": "heteromf"},
    "by category": {"kind": "heteromf", "contexts": "categories"},
}
every_variant = pytest.mark.parametrize("table", VARIANTS.values(), ids=VARIANTS)
RATINGS, TRUST, CATEGORIES = random_ratings(), random_edges(1, (40, 40)), random_edges(2, (30, 4), 0.4)


def fit(network, kind, start=None, **settings):
    return model_from({"kind": kind, **settings}).fit(network, start)


def linked(engine, trust=TRUST, categories=CATEGORIES, **feedback):
    return network_of(
        engine, **feedback or {"ratings": RATINGS}, trust=trust, category=("item", "category", categories)
    )


@pytest.mark.parametrize("kind", ["socialmf", "circles", "cmf", "heteromf"])
def test_real_trust_beats_shuffled_trust(kind):
    society = Society.of(by_category=False, few=4)
    real, shuffled = (society.error(fit(society.network(Local(), shuffled), kind)) for shuffled in (False, True))
    assert real < shuffled - 0.03
    assert real < society.error(fit(society.network(Local()), "mf"))


@pytest.mark.parametrize("kind", ["socialmf", "circles", "cmf", "heteromf"])
def test_real_trust_makes_better_lists(kind):
    society = Society.of(by_category=False, few=4)
    networks = (society.network(Local(), shuffled, events=True) for shuffled in (False, True))
    real, shuffled = (society.precision(fit(network, kind, feedback="implicit")) for network in networks)
    assert real > shuffled + 0.02


def test_circles_beat_socialmf_when_trust_differs_by_category():
    society = Society.of(by_category=True, few=10)
    network = society.network(Local())
    assert society.error(fit(network, "circles")) < society.error(fit(network, "socialmf")) - 0.02


def test_a_large_context_does_not_drown_a_small_one():
    random, small = np.random.default_rng(0), np.arange(430) >= 400
    tastes = random.normal(size=(300, 3))
    related = 0.35 * (tastes + random.normal(size=tastes.shape))
    truth = 3 + np.hstack([tastes @ random.normal(size=(3, 400)), related @ random.normal(size=(3, 30))])
    known = random.random(truth.shape) < 0.3
    ratings = masked(truth + np.where(small, 0.2, 1) * random.normal(size=truth.shape), known)
    network = network_of(Local(), ratings=ratings, category=("item", "category", np.eye(2)[1 * small]))

    def error(kind, **settings):
        return (all_scores(fit(network, kind, **settings).predictor, truth.shape) - truth)[small & ~known].std()

    assert error("heteromf", contexts="categories") < 0.7 * min(error("cmf"), error("cmf", regularisation=0.5))


@pytest.mark.parametrize(("feedback", "plain"), [("explicit", "mf"), ("implicit", "als")])
@pytest.mark.parametrize(
    "table", [{"kind": "socialmf", "social_weight": 0}, {"kind": "cmf", "relation_weight": 0, "rated_weight": 0}]
)
def test_weight_zero_is_the_plain_model(local, table, feedback, plain):
    network, shared = linked(local), {"rank": 6, "iterations": 5, "regularisation": 1}
    ours, theirs = fit(network, **table, **shared, feedback=feedback), fit(network, plain, **shared)
    np.testing.assert_array_equal(all_scores(ours.ranker, (40, 30)), all_scores(theirs.ranker, (40, 30)))


@every_variant
def test_nodes_with_no_entries_change_nothing(local, table):
    def padded(matrix):
        return block_diag([csr_array(matrix), csr_array((3, 3))], format="csr")

    plain = fit(linked(local), **table, rank=6)
    wider = fit(linked(local, padded(TRUST), padded(CATEGORIES), ratings=padded(RATINGS)), **table, rank=6)
    np.testing.assert_allclose(
        all_scores(wider.ranker, (43, 33))[:40, :30], all_scores(plain.ranker, (40, 30)), atol=0.01
    )
    top = wider.ranker.top(np.arange(43), 40, csr_array((43, 33)), None)
    assert list(np.diff(top.indptr)) == [30] * 40 + [0] * 3


@every_variant
def test_huge_play_counts_leave_the_factors_finite(local, table):
    counts = RATINGS.copy()
    counts.data = np.where(np.arange(counts.nnz) % 50, counts.data, 350_000)
    for feedback in "feedback", "ratings":
        fitted = fit(
            linked(local, categories=CATEGORIES * np.geomspace(1, 350_000, 4), **{feedback: counts}), **table, rank=6
        )
        assert np.isfinite(all_scores(fitted.predictor or fitted.ranker, (40, 30))).all()
        assert fitted.losses[-1] < fitted.losses[0]


@every_variant
@pytest.mark.parametrize("values", [[-1, 0, 0.5, 0], [4, 4, 4, 4]], ids=["around zero", "all alike"])
def test_rank_32_on_three_users_and_no_edges(local, table, values):
    ratings = csr_array((values, ([0, 1, 1, 2], [0, 0, 1, 2])), shape=(3, 3), dtype=float)
    fitted = fit(linked(local, np.zeros((3, 3)), np.zeros((3, 1)), ratings=ratings), **table, rank=32)
    assert np.isfinite(all_scores(fitted.ranker, (3, 3))).all()
    assert np.isfinite(fitted.losses).all()


def test_a_dislike_does_not_attract(local):
    ratings = np.kron(np.eye(2), np.full((20, 10), 5.0))
    ratings[:2] = 0
    ratings[0, :3], ratings[1, :3] = 5, 1
    scores = all_scores(fit(network_of(local, ratings=ratings), "als", rank=8).ranker, ratings.shape)
    assert scores[0, 3:10].min() > 0.3
    assert np.abs(scores[1]).max() < 0.01


@pytest.mark.parametrize("kind", ["mf", "cmf", "socialmf", "circles", "heteromf"])
@pytest.mark.parametrize("others", [2, 5])
def test_one_top_rating_does_not_outrank_many_good_ones(local, kind, others):
    ratings = np.zeros((201, 3))
    ratings[0, 0], ratings[:200, 1], ratings[:, 2] = 5, np.tile([5, 4, 5, 4, 5], 40), others
    ranker = fit(linked(local, np.zeros((201, 201)), np.ones((3, 1)), ratings=ratings), kind, rank=6).ranker
    assert list(ranker.top(np.array([200]), 2, csr_array(ratings[200:]), None).indices) == [1, 0]


@pytest.mark.parametrize("kind", ["cmf", "heteromf"])
def test_nodes_known_only_through_other_relations_are_placed(local, kind):
    events, trust = np.kron(np.eye(2), np.ones((30, 20))), np.kron(np.eye(2), 1 - np.eye(30))
    events[0] = events[:, 0] = 0
    network = linked(local, trust, np.kron(np.eye(2), np.ones((20, 4))), feedback=events)
    scores = all_scores(fit(network, kind, feedback="implicit", rank=8).ranker, events.shape)
    assert scores[0, 1:20].min() > scores[0, 20:].max()
    assert scores[1:30, 0].min() > scores[30:, 0].max()


@pytest.mark.parametrize("kind", ["als", "mf", "socialmf", "circles", "cmf", "heteromf"])
def test_a_warm_start_is_ahead(local, kind):
    network = linked(local)
    settings = {"rank": 2} if kind == "heteromf" else {"rank": 6, "regularisation": 1}
    start = fit(network, kind, **settings, iterations=20).factors
    assert set(start) <= set(network.nodes)
    warm, cold = (fit(network, kind, given, **settings, iterations=1).losses for given in (start, None))
    assert warm[0] < cold[0]


@pytest.mark.parametrize("name", ["poisson", "by category"])
def test_variants_agree_on_a_cluster(local, cluster, name):
    ours, theirs = (fit(linked(engine), **VARIANTS[name], rank=6, iterations=1) for engine in (local, cluster))
    np.testing.assert_allclose(all_scores(theirs.predictor, (40, 30)), all_scores(ours.predictor, (40, 30)), atol=1e-3)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"kind": "socialmf"}, r"needs a \[trust\] input"),
        ({"kind": "heteromf", "contexts": "categories"}, 'target = "category"'),
        ({"kind": "cmf", "relations": {"tag": {"weight": 2}}}, "did you mean 'tags'"),
        ({"kind": "cmf", "relations": {"ratings": {"loss": "poisson"}}}, "own `loss`"),
    ],
)
def test_missing_inputs_are_named(table, message):
    with pytest.raises(InputError, match=message):
        model_from(table).check(Schema({"ratings": ("user", "item"), "tags": ("item", "tag")}))


def test_explicit_feedback_needs_ratings(local):
    with pytest.raises(InputError, match="needs a rating column"):
        fit(network_of(local, RATINGS), "mf", feedback="explicit")


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the shared data")
@pytest.mark.parametrize(("kind", "peer"), [("cmf", 0.7732), ("socialmf", 0.7951), ("heteromf", 0.7951)])
def test_defaults_match_the_peers_on_filmtrust(kind, peer):
    network, test = shared_set(Local(), "filmtrust")
    predictions = all_scores(fit(network, kind).predictor, network.ratings.shape).clip(*network.scale)
    assert np.sqrt(np.mean((predictions[test.user, test.item] - test.rating) ** 2)) <= peer
