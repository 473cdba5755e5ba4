"""`bpr` against implicit and `item2vec` against gensim, on held-out entries. Ours train on one core."""

import os
from collections.abc import Iterator

import numpy as np
from gensim.models import Word2Vec
from implicit.cpu.bpr import BayesianPersonalizedRanking
from scipy.sparse import csr_array, csr_matrix

from benchmarks.harness import Options, Result, timed
from recsys_spark.blocks import Blocks, Local
from recsys_spark.blocks.sparse import only, row_of_entries
from recsys_spark.models.base import Ranker
from recsys_spark.models.bpr import BPR
from recsys_spark.models.dot import Dot, unit_rows
from recsys_spark.models.item2vec import Item2Vec
from tests.networks import network_of, shared_set

K, JUDGED_USERS = 10, 5000
PEER_BPR_PASSES = 30


def measure(options: Options) -> Iterator[Result]:
    tiny = network_of(Local(), np.ones((3, 3)))
    for model in BPR(), Item2Vec():
        model.fit(tiny)  # Compile.
    for shape in options.shapes:
        yield _bpr(shape, *_split(options.matrix(shape)))
    check_ins = shared_set(Local(), "gowalla")[0].feedback.whole()
    train, test = _split(check_ins[: int(options.share * check_ins.shape[0])])
    yield _bpr("gowalla", train, test)
    yield _item2vec("gowalla", train, test)


def _bpr(data: str, train: csr_array, test: csr_array) -> Result:
    """Ours gets the fewest passes, of a few choices, that reach the peer's nDCG."""
    network, given = network_of(Local(), train), csr_matrix(train)
    given.indices, given.indptr = given.indices.astype(np.int32), given.indptr.astype(np.int32)
    peer = BayesianPersonalizedRanking(63, 0.05, 0.005, iterations=PEER_BPR_PASSES, random_state=0)
    peer_seconds, _ = timed(lambda: peer.fit(given, show_progress=False))
    peer_quality = _ndcg(_dot(peer.user_factors, peer.item_factors), train, test)
    for passes in 2, 4, 8, 15, 30:
        seconds, fitted = timed(lambda passes=passes: BPR(iterations=passes).fit(network))
        if (quality := _ndcg(fitted.ranker, train, test)) >= peer_quality:
            break
    return Result(f"bpr, {passes} passes", data, "implicit", seconds, peer_seconds, "nDCG@10", quality, peer_quality)


def _item2vec(data: str, train: csr_array, test: csr_array) -> Result:
    """The same rank and passes, and the same way to rank. gensim keeps its default window and negatives."""
    model, network, random = Item2Vec(), network_of(Local(), train), np.random.default_rng(0)
    seconds, fitted = timed(lambda: model.fit(network))
    sentences = [random.permutation(row).tolist() for row in np.split(train.indices, train.indptr[1:-1])]
    settings = {"vector_size": model.rank, "epochs": model.iterations, "sg": 1, "min_count": 1}
    peer_seconds, peer = timed(lambda: Word2Vec(sentences, workers=os.cpu_count(), **settings))
    items = np.zeros((train.shape[1], model.rank), np.float32)
    items[peer.wv.index_to_key] = unit_rows(peer.wv.vectors)
    popularity = train.sum(axis=0)[:, None]
    peer_quality = max(_ndcg(_dot(train @ items, items * popularity**power), train, test) for power in (0, 0.03, 0.1))
    quality = _ndcg(fitted.ranker, train, test)
    return Result("item2vec", data, "gensim", seconds, peer_seconds, "nDCG@10", quality, peer_quality)


def _split(matrix: csr_array) -> tuple[csr_array, csr_array]:
    held = np.random.default_rng(0).random(matrix.nnz) < 0.1
    return only(matrix, ~held), only(matrix, held)


def _dot(users: np.ndarray, items: np.ndarray) -> Dot:
    return Dot(*(Blocks.of(Local(), np.array([0, len(side)]), side.astype(np.float32)) for side in (users, items)))


def _ndcg(ranker: Ranker, train: csr_array, test: csr_array) -> float:
    users = np.flatnonzero(np.diff(test.indptr))[:JUDGED_USERS]
    top, wanted = ranker.top(users, K, train[users], None), test[users]
    rows, gains = row_of_entries(top), 1 / np.log2(np.arange(K) + 2)
    found = np.bincount(rows, wanted[rows, top.indices] * gains[np.arange(top.nnz) - top.indptr[rows]], len(users))
    return float(np.mean(found / gains.cumsum()[np.minimum(np.diff(wanted.indptr), K) - 1]))
