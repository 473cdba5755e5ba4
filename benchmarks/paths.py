"""Item cosine in cluster placement against Spark SQL, and the time and memory of paths through hubs."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import psutil
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from scipy.sparse import csr_array

from benchmarks.als import nodes_of
from benchmarks.harness import Options, Result, print_table, timed
from recsys_spark.blocks import Cluster, Engine, Sparse
from recsys_spark.blocks.fragments import fragments_of
from recsys_spark.blocks.numbering import Pairs, number
from recsys_spark.location import Location
from recsys_spark.models.measures import nearest_rows
from recsys_spark.models.network import CATEGORY, ITEM, USER, Network, Relation
from recsys_spark.models.paths.language import parse_path
from recsys_spark.models.paths.planner import Planner
from recsys_spark.models.paths.similarity import nearest
from recsys_spark.session import start_spark

K = 100
JOIN_USERS = 10_000
"""Of the tall shape. The join's rows grow with the square of each user's items, and more would take it many minutes."""
SELF_JOIN = f"""
    WITH sizes AS (SELECT item, count(*) AS size FROM events GROUP BY item),
    common AS (
        SELECT a.item AS source, b.item AS target, count(*) AS users
        FROM events a JOIN events b ON a.user = b.user AND a.item != b.item GROUP BY a.item, b.item
    ),
    scored AS (
        SELECT /*+ BROADCAST(s, t) */ source, target, users / sqrt(s.size * t.size) AS score
        FROM common JOIN sizes s ON source = s.item JOIN sizes t ON target = t.item
    )
    SELECT sum(score) FROM (
        SELECT score, row_number() OVER (PARTITION BY source ORDER BY score DESC, target) AS rank FROM scored
    ) WHERE rank <= {K}
"""


def cosine_on_cluster(engine: Cluster, events: DataFrame) -> float:
    """From the DataFrame, as ingest goes about it, to the sum of all kept scores."""
    frame = events.select(F.col("user").alias("source"), F.col("item").alias("target"))
    fragments = fragments_of(frame, engine.scratch / "fragments", engine.budget.block_work)
    nodes, numbered = number(engine, {"events": Pairs((USER, ITEM), fragments)})
    width = len(nodes[ITEM])

    def as_matrix(columns: dict[str, np.ndarray], rows: range) -> csr_array:
        ones = np.ones(len(columns["source"]), np.float32)
        return csr_array((ones, (columns["source"], columns["target"])), shape=(len(rows), width))

    matrix = Sparse.from_blocks(numbered["events"].map(as_matrix, numbered["events"].numbers()), nodes[ITEM].cuts)
    return float(nearest_rows(matrix.T, matrix, "cosine", K).sum(lambda block: block.data.sum(dtype=np.float64)))


def against_self_join(spark: SparkSession, engine: Cluster, options: Options) -> Result:
    users = int(JOIN_USERS * options.share)
    everything = spark.read.parquet(str(options.parquet("tall")))
    # The first round warms both sides up.
    for count in (50, users):
        events = everything.where(F.col("user") < count).repartition(spark.sparkContext.defaultParallelism).cache()
        events.createOrReplaceTempView("events")
        rows = events.count()
        seconds, ours = timed(partial(cosine_on_cluster, engine, events))
        peer_seconds, theirs = timed(lambda: spark.sql(SELF_JOIN).first()[0])
    work = f"Item cosine top {K}, cluster placement"
    return Result(work, f"{rows:,} events of tall", "Spark SQL", seconds, peer_seconds, "sum of scores", ours, theirs)


def zipf_catalogue(engine: Engine, items: int, categories: int = 1000) -> Network:
    rng, sizes = np.random.default_rng(0), 1 / np.arange(1, categories + 1)
    owners = np.repeat(np.arange(items), rng.integers(1, 4, items))
    members = csr_array((np.ones(len(owners)), (owners, rng.choice(categories, len(owners), p=sizes / sizes.sum()))))
    matrix = Sparse.from_matrix(engine, members > 0)
    return Network(nodes_of(matrix, ITEM, CATEGORY), {CATEGORY: Relation(ITEM, CATEGORY, matrix)})


def yelp(engine: Engine, options: Options) -> Network:
    folder = options.shared / "data" / "yelp"
    ratings, members = (pd.read_csv(folder / f"{name}.csv.gz").to_numpy(int) for name in ("train", "item-category"))
    items = 1 + max(ratings[:, 1].max(), members[:, 0].max())
    rated = csr_array((np.ones(len(ratings)), ratings.T[:2]), shape=(ratings[:, 0].max() + 1, items))
    filed = csr_array((np.ones(len(members)), members.T), shape=(items, members[:, 1].max() + 1))
    feedback = Sparse.from_matrix(engine, rated)
    category = Sparse.from_matrix(engine, filed, feedback.column_cuts)
    nodes = nodes_of(feedback) | nodes_of(category, ITEM, CATEGORY)
    return Network(nodes, {CATEGORY: Relation(ITEM, CATEGORY, category)}, feedback)


def with_peak_memory(work: Callable[[], Any]) -> tuple[float, int]:
    """(seconds, the most resident bytes of any one Python worker)"""
    done, peak = threading.Event(), 0

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.05):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, process.memory_info().rss if "python" in process.name() else 0)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        seconds, _ = timed(work)
    finally:
        done.set()
        watcher.join()
    return seconds, peak


def through_hubs(network: Network, text: str, data: str) -> list[str]:
    planner = Planner(network)
    seconds, peak = with_peak_memory(partial(nearest, planner, parse_path(text, planner.schema), "pathsim", K))
    return [text, data, f"{seconds:.1f}", f"{peak / 2**20:,.0f}", "; ".join(planner.notes) or "no"]


def measure(options: Options) -> Iterator[Result]:
    spark = start_spark("benchmarks", {"spark.driver.memory": "10g", "spark.sql.shuffle.partitions": 64})
    with tempfile.TemporaryDirectory() as scratch:
        engine, items = Cluster(spark.sparkContext, Location.of(scratch)), int(1_000_000 * options.share)
        yield against_self_join(spark, engine, options)
        rows = [
            through_hubs(yelp(engine, options), "user-item-category-item-user", "yelp"),
            through_hubs(zipf_catalogue(engine, items), "item-category-item", f"{items:,} items, 1,000 categories"),
        ]
        print_table([f"PathSim top {K}", "Data", "Seconds", "Peak MB a worker", "Pruned"], rows)
