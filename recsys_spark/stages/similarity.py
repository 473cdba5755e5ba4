"""Stages the `similar` table: along meta paths before training, and from the models' vectors after it."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from recsys_spark.blocks import Dense, Sparse
from recsys_spark.blocks.sparse import ranks_of, row_of_entries
from recsys_spark.config.pipeline import Pipeline
from recsys_spark.config.similar import SimilarSettings
from recsys_spark.errors import InputError, suggest
from recsys_spark.models.base import Schema
from recsys_spark.models.dot import neighbours
from recsys_spark.models.network import ITEM
from recsys_spark.models.paths.language import parse_path
from recsys_spark.models.paths.planner import Planner
from recsys_spark.models.paths.similarity import measure_for, nearest
from recsys_spark.stages.choosing import DEFAULT_NAMES
from recsys_spark.stages.run import Run
from recsys_spark.stages.staging import stage_blocks, staged_table


def check_similar(pipeline: Pipeline) -> None:
    """Raise an InputError for a `[similar]` table that cannot work. Reads no data."""
    schema = Schema(pipeline.schema_relations)
    types = {end for ends in schema.relations.values() for end in ends}
    models = list(pipeline.models or DEFAULT_NAMES) if pipeline.ratings else []
    for name, settings in pipeline.similar.items():
        try:
            if settings.path is not None:
                measure_for(parse_path(settings.path, schema), settings.measure, schema)
            elif settings.model not in models:
                raise InputError(f"no model is '{settings.model}'; {suggest(str(settings.model), models)}")
            elif settings.node_type not in types:
                raise InputError(f"no node type is '{settings.node_type}'; {suggest(settings.node_type, types)}")
        except InputError as error:
            raise InputError(f"similar.{name}: {error}") from None


def similarity(run: Run) -> None:
    planners: dict[int | None, Planner] = {}
    for name, settings in _tables(run, "path").items():
        planner = planners.setdefault(settings.prune, Planner(run.network("full"), settings.prune))
        path = parse_path(str(settings.path), planner.schema)
        source, target = path[0].source, path[-1].target
        found = nearest(planner, path, settings.measure, settings.k, settings.shrinkage, _allowed(run, target))
        _stage(run, name, source, target, found)
    run.notes += [note for planner in planners.values() for note in planner.notes]


def embeddings(run: Run) -> None:
    for name, settings in _tables(run, "model").items():
        model, node_type = str(settings.model), settings.node_type
        factors = run.fitted(model, "full").factors if model in run.manifest.models else {}
        if node_type not in factors:
            raise InputError(
                f"similar.{name}: model '{model}' gave no {node_type} vectors; "
                "name a factor model, such as one of kind als, cmf or item2vec"
            )
        allowed = _allowed(run, node_type)
        found = neighbours(factors[node_type], settings.k, None if allowed is None else allowed.whole())
        _stage(run, name, node_type, node_type, found)


def _tables(run: Run, key: str) -> Mapping[str, SimilarSettings]:
    return {name: settings for name, settings in run.pipeline.similar.items() if getattr(settings, key) is not None}


def _allowed(run: Run, node_type: str) -> Dense | None:
    return run.snapshot.listable if node_type == ITEM else None


def _stage(run: Run, name: str, source_type: str, target_type: str, found: Sparse) -> None:
    """Each name has its own files, and a rerun writes the same ones, so the two stages can share the folder."""
    sources, targets = (run.network("full").nodes[node_type].ids for node_type in (source_type, target_type))

    def table(block: csr_array, source_ids: pa.Array) -> pa.Table:
        pattern, target_ids = targets.touched(block)
        return staged_table(
            "similar",
            name=name,
            source_type=source_type,
            source=source_ids.take(row_of_entries(block)),
            rank=ranks_of(block),
            target_type=target_type,
            target=target_ids.take(pattern.indices),
            score=block.data.astype(np.float64),
        )

    stage_blocks(run.staged("similar"), name, table, found, sources)
