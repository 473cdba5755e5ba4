"""Every model on every real data set, against its test file: with default settings, and as `quality` tuned it."""

import json
from tempfile import TemporaryDirectory

from benchmarks.harness import Options, print_table
from benchmarks.quality import SETS, warehouse_of
from recsys_spark.config.load import load_pipeline
from recsys_spark.config.pipeline import EvaluationSettings
from recsys_spark.errors import InputError
from recsys_spark.models.base import Schema
from recsys_spark.models.registry import KINDS, model_from
from recsys_spark.stages.comparing import compare
from recsys_spark.stages.run import Run

_NEED_RATINGS = ("mf", "semrec", "rating_trees", "heteromf", "cmf")


def _tables(options: Options, name: str, schema: Schema) -> dict[str, dict[str, object]]:
    tables: dict[str, dict[str, object]] = {}
    for kind in KINDS:
        model = model_from({"kind": kind})
        try:
            model.check(schema)
        except InputError:
            continue  # this set lacks a relation that the model needs
        if name != "gowalla" or kind not in _NEED_RATINGS:
            tables[kind] = {"kind": kind}
            if name != "gowalla" and "feedback" in type(model).model_fields and kind != "mf":
                tables[f"{kind}-implicit"] = {"kind": kind, "feedback": "implicit"}
    for file in sorted(warehouse_of(options, name).glob("_runs/*/models/*/summary.json")):
        if (summary := json.loads(file.read_text()))["tuned_at"]:
            tables[f"{file.parent.name}-tuned"] = summary["settings"]
    return tables


def measure(options: Options) -> None:
    cells: dict[str, dict[str, dict[str, str]]] = {"list": {}, "rating": {}}
    for name in SETS:
        data = options.shared / "data" / name
        with TemporaryDirectory() as warehouse:
            pipeline = load_pipeline(data / "pipeline.toml", warehouse)
            models = _tables(options, name, Schema(pipeline.schema_relations))
            everyone = EvaluationSettings(blend=False, users=10**6)
            run = Run.open(pipeline.model_copy(update={"models": models, "evaluation": everyone}))
            evaluation, _ = compare(run, str(data / "test.csv.gz"))
        tables = {"recall" if name == "gowalla" else "ndcg": "list", "rmse": "rating"}
        for row in evaluation.metrics:
            if row.segment == "all" and row.metric in tables:
                cells[tables[row.metric]].setdefault(row.model, {})[name] = f"{row.value:.4f}"
    for title, table, sets in (("nDCG@10 (gowalla: recall@20)", "list", SETS), ("RMSE", "rating", SETS[:-1])):
        rows = ([model, *(found.get(name, "") for name in sets)] for model, found in sorted(cells[table].items()))
        print_table([title, *sets], rows)
