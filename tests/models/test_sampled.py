"""`bpr` and `item2vec`, and what they share with `ease` and `svd` as rankers."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from recsys_spark.blocks import Budget, Local
from recsys_spark.models.bpr import BPR
from recsys_spark.models.ease import EASE
from recsys_spark.models.item2vec import Item2Vec
from recsys_spark.models.svd import SVD
from tests.networks import network_of

USERS, ITEMS = np.arange(600), np.arange(200)
ALIKE = USERS[:, None] % 4 == ITEMS % 4
EVENTS = (np.random.default_rng(0).random(ALIKE.shape) < np.where(ALIKE, 0.25, 0.01)) * 1.0
SAMPLED = [BPR(rank=8), Item2Vec(rank=4, popularity=0)]
every_model = pytest.mark.parametrize("model", [*SAMPLED, EASE(), SVD(rank=4)], ids=lambda model: type(model).__name__)


def lists(fitted, events=EVENTS):
    return fitted.ranker.top(np.arange(len(events)), 10, csr_array(events), None)


def share_alike(top):
    return ALIKE[top.nonzero()].sum() / (10 * len(USERS))


@every_model
def test_planted_groups_are_found(model, local):
    assert share_alike(lists(model.fit(network_of(local, EVENTS)))) > 0.95


@every_model
def test_nodes_without_entries_change_nothing_and_are_not_listed(model, local):
    padded = np.pad(EVENTS, (0, 30))
    plain, wider = (lists(model.fit(network_of(local, events)), events).toarray() for events in (EVENTS, padded))
    np.testing.assert_allclose(wider, np.pad(plain, (0, 30)), atol=1e-4)


@every_model
def test_dislikes_alone_give_empty_lists(model, local):
    assert lists(model.fit(network_of(local, -EVENTS))).nnz == 0


@pytest.mark.parametrize("model", SAMPLED, ids=["bpr", "item2vec"])
def test_users_outside_the_sample_still_get_good_lists(model):
    fitted = model.fit(network_of(Local(Budget(task_bytes=220_000)), EVENTS))
    assert "of the users" in fitted.notes[0]
    assert share_alike(lists(fitted)) > 0.9


def test_bpr_continues_from_an_earlier_fit(local):
    network = network_of(local, EVENTS)
    first = BPR(rank=8).fit(network)
    assert first.losses[-1] < 0.7 * first.losses[0]
    assert BPR(rank=8).fit(network, first.factors).losses[0] < 0.8 * first.losses[0]
