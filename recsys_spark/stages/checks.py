"""Everything that can be found wrong in a pipeline file without reading any data."""

from recsys_spark.config.pipeline import BLEND, POPULAR, Pipeline
from recsys_spark.errors import InputError, suggest
from recsys_spark.models.base import Schema
from recsys_spark.models.network import CATEGORY, ITEM, USER
from recsys_spark.models.registry import model_from
from recsys_spark.stages.choosing import DEFAULT_NAMES
from recsys_spark.stages.rules import attributes_in
from recsys_spark.stages.similarity import check_similar


def check_pipeline(pipeline: Pipeline) -> None:
    schema = Schema(pipeline.schema_relations)
    for name, table in pipeline.models.items():
        model = model_from(table, f"models.{name}")
        try:
            model.check(schema)
        except InputError as error:
            raise InputError(f"models.{name}: {error}") from None
    check_similar(pipeline)
    models = {*(pipeline.models or DEFAULT_NAMES), POPULAR, BLEND}
    for name, settings in pipeline.lists.items():
        if settings.model is not None and settings.model not in models:
            raise InputError(f"lists.{name}.model: no model is '{settings.model}'; {suggest(settings.model, models)}")
        needs = {ITEM: settings.where, USER: settings.users or attributes_in(settings.where, USER)}
        for node_type, condition in needs.items():
            if condition and node_type not in pipeline.nodes:
                raise InputError(f"lists.{name}: its condition needs attributes; add a [nodes.{node_type}] table")
        if settings.max_per_category and {ITEM, CATEGORY} not in map(set, schema.relations.values()):
            raise InputError(f"lists.{name}.max_per_category needs a relation between 'item' and 'category'")
