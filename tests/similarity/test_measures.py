import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from recsys_spark.blocks import Blocks, Budget, Local
from recsys_spark.models.paths.diffusion import Diffusion
from recsys_spark.models.paths.factors import chain_of
from recsys_spark.models.paths.language import parse_path, paths_from, reverse, schema_of, spell
from recsys_spark.models.paths.planner import Planner
from recsys_spark.models.paths.similarity import nearest
from tests.networks import network_of
from tests.similarity.references import along, assert_best, counts, pathsim, random_network, reference

SMALL = Local(Budget(0, block_work=400))
SCHEMA = schema_of(random_network(SMALL))
CASES = [
    ("item-user-item", "cosine"),
    ("item-tag-item", "jaccard"),
    ("user-item-user", "cooccurrence"),
    ("user-item-tag-item-user", "damped_cooccurrence"),
    ("user-user-item-tag", "count"),
    ("user=item-tag-item=user-item", "count"),
    ("user-item-tag-item-user", "pathsim"),
    ("user=item-tag-item=user", "pathsim"),
    ("item=user=item", "pathsim"),
    ("tag-item=user=item-tag", "pathsim"),
    ("user=item=user", "pathsim_by_level"),
    ("item-tag", "hetesim"),
    ("user-~trust-user-item", "hetesim"),
    ("item-user-user-item", "hetesim"),
    ("user-item-tag-item", "raw_hetesim"),
]


def test_pathsim_on_the_papers_authors(local):
    venues = [[2, 1, 0, 0], [50, 20, 0, 0], [2, 0, 1, 0], [2, 1, 0, 0], [0, 0, 1, 1]]
    top = along(network_of(local, writes=("author", "venue", venues)), "author-venue-author", "pathsim")
    np.testing.assert_allclose(top.toarray()[0], [0, 0.0826, 0.8, 1, 0], atol=5e-5)
    assert top[[0]].indices.tolist() == [3, 2, 1]


def test_hetesim_on_the_papers_example(local):
    network = network_of(local, link=("a", "b", [[1, 1, 0, 0], [0, 1, 1, 1], [0, 0, 0, 1]]))
    odd = [[0.71, 0.5, 0, 0], [0, 0.41, 0.58, 0.41], [0, 0, 0, 0.71]]
    np.testing.assert_allclose(along(network, "a-b", "hetesim").toarray(), odd, atol=0.005)
    even = [[0, 0.41, 0], [0.41, 0, 0.58], [0, 0.58, 0]]
    np.testing.assert_allclose(along(network, "a-b-a", "hetesim").toarray(), even, atol=0.005)


def test_weighted_pathsim_in_both_readings(local):
    ratings = np.array([[5, 1, 0], [1, 5, 0], [5, 1, 4], [5, 2, 2]])
    network = network_of(local, ratings=ratings)
    np.testing.assert_allclose(along(network_of(local, ratings > 0), "user-item-user").toarray()[0], [0, 1, 0.8, 0.8])
    np.testing.assert_allclose(along(network, "user=item=user").toarray()[0], [0, 0, 0.8, 0.4])
    np.testing.assert_allclose(along(network, "user=item=user", "pathsim_by_level").toarray()[0], [0, 0, 2, 1])


@pytest.mark.parametrize(("text", "measure"), CASES)
@pytest.mark.parametrize("placement", ["local", "routed"])
def test_each_measure_matches_its_definition(placement, text, measure, request):
    network = random_network(request.getfixturevalue(placement))
    shrinkage = 0 if "hetesim" in measure or measure == "count" else 0.5
    assert_best(along(network, text, measure, 6, shrinkage=shrinkage), reference(network, text, measure, shrinkage), 6)


def test_measures_match_their_definitions_on_a_cluster(cluster, local):
    planner, known = Planner(random_network(cluster)), random_network(local)
    for measure, text in {measure: text for text, measure in reversed(CASES)}.items():
        assert_best(nearest(planner, parse_path(text, SCHEMA), measure, 6).whole(), reference(known, text, measure), 6)


@given(st.integers(0, 99), st.sampled_from([*paths_from(SCHEMA, "user", 5), *paths_from(SCHEMA, "tag", 5)]))
def test_any_path_on_any_network(seed, path):
    network, there_and_back = random_network(SMALL, seed), path[:3] + reverse(path[:3])
    for walked, measure in ((path, "hetesim"), (path, "count"), (there_and_back, "pathsim")):
        text = spell(walked, SCHEMA)
        assert_best(along(network, text, measure, 5), reference(network, text, measure), 5)


@pytest.mark.parametrize(("text", "measure"), [("item-tag-item", "pathsim"), ("item=user=item", "pathsim_by_level")])
def test_targets_are_masked_before_the_top_k(routed, text, measure):
    network, allowed = random_network(routed), np.arange(30) % 3 > 0
    top = along(network, text, measure, 3, allowed=Blocks.of(routed, network.nodes["item"].cuts, allowed))
    assert_best(top, reference(network, text, measure) * allowed, 3)


def test_continuous_ratings_fall_into_a_few_levels(local):
    ratings = np.linspace(1, 100, 50)[:, None]
    similar = along(network_of(local, ratings=ratings), "user=item=user").toarray()
    assert np.flatnonzero(similar[0]).tolist() == list(range(1, 10))


def test_the_planner_goes_round_a_hub_and_reuses_the_half_path(local):
    rng = np.random.default_rng(0)
    category = np.arange(400)[:, None] % 2 == np.arange(2)
    planner = Planner(network_of(local, rng.random((60, 400)) < 0.05, category=("item", "category", category)))
    chain = chain_of(parse_path("user-item-category-item-user", planner.schema))
    cost, cut = planner.plan(chain)
    left, right = planner.operands(chain)
    assert (cut, left.shape) == (2, (60, 2))
    assert right is left.T
    assert planner.plan(chain) == (2 * 60 * 60, 2)
    assert cost > 2 * 60 * 60
    assert planner.notes == []


@pytest.mark.parametrize(("prune", "task_bytes", "cause"), [(3, 2**30, "as prune asks"), (None, 4000, "task_mb")])
def test_pruning_is_reported_and_leaves_the_diagonal_exact(prune, task_bytes, cause):
    network = random_network(Local(Budget(0, task_bytes, 400)))
    planner, text = Planner(network, prune), "user-item-user-item-user"
    path = parse_path(text, SCHEMA)
    pruned, exact = nearest(planner, path, "pathsim", 40).whole().toarray(), reference(network, text, "pathsim")
    assert cause in planner.notes[0]
    assert (pruned <= exact + 1e-6).all()
    assert 0 < pruned.sum() < exact.sum() - 1
    np.testing.assert_allclose(planner.squares(chain_of(path)[:2]).whole(), np.diag(counts(network, path)))


def test_fifty_thousand_items_in_one_category_take_little_memory():
    network = network_of(Local(), category=("item", "category", csr_array(np.ones((50_000, 1)))))
    along(network, "item-category-item", k=1)  # Compiling takes memory too.
    tracemalloc.start()
    top = along(network, "item-category-item", k=3)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert top.indices.reshape(-1, 3)[[0, 2, 49_999]].tolist() == [[1, 2, 3], [0, 1, 3], [0, 1, 2]]
    assert (top.data == 1).all()
    assert peak < 50e6


def test_diffusion_on_the_heterec_example(local):
    casts = [[1, 1, 0, 0, 0], [0, 1, 1, 0, 0], [0, 0, 1, 1, 1]]
    network = network_of(local, [[0, 1, 0], [1, 0, 1]], cast=("item", "actor", casts))
    planner = Planner(network)
    feedback = network.positive.T.map(lambda block: block.toarray())
    diffused = Diffusion.along(planner, parse_path("item-actor-item", planner.schema)).times(feedback)
    np.testing.assert_allclose(diffused.whole().T, [[0.5, 1, 0.4], [1, 0.9, 1]], atol=2e-3)


@pytest.mark.parametrize("text", ["item-tag-item", "item-user-trust-user-~trust-user-item"])
def test_diffusion_is_the_whole_pathsim_matrix(routed, text):
    network, path = random_network(routed), parse_path(text, SCHEMA)
    identity = Blocks.of(routed, network.nodes["item"].cuts, np.eye(30, dtype=np.float32))
    diffused = Diffusion.along(Planner(network), path).times(identity)
    np.testing.assert_allclose(diffused.whole(), pathsim(counts(network, path)), atol=5e-3)
