import pandas as pd
import pytest

from tests.pipelines import ALS, run_pipeline, staged

COUNTS = {"u": (1, 1, 0), "v": (9, 1, 10), "w": (1, 1, 0), "x": (3, 0, 1)}
EVENTS = [(user, f"c{c + 1}-{n}") for user, row in COUNTS.items() for c, count in enumerate(row) for n in range(count)]
INPUTS = {
    "ratings": pd.DataFrame(EVENTS, columns=["user", "item"]),
    "trust": pd.DataFrame({"truster": [*"uuxuy"], "trustee": [*"vwvuv"]}),
    "relations": {
        "category": {
            "path": pd.DataFrame({(item, item[:2]) for _, item in EVENTS}, columns=["item", "category"]),
            "source": "item",
            "target": "category",
        }
    },
}


def test_each_circles_model_stages_its_own_weights(spark, tmp_path):
    models = {trust: {"kind": "circles", "trust": trust} for trust in ("votes", "split")}
    rows = staged(run_pipeline(spark, tmp_path, ("ingest", "circles"), **INPUTS, models=models | ALS), "circles")
    weights = rows.set_index(["model", "category", "truster", "trustee"]).weight
    assert weights["votes", "c1", "u", "v"] == pytest.approx(45 / 47)
    assert weights["split", "c1", "u", "v"] == pytest.approx(9 / 14)
    assert weights.groupby(level=[0, 1, 2]).sum().to_dict() == pytest.approx(
        {(model, *circle): 1 for model in models for circle in [("c1", "u"), ("c1", "x"), ("c2", "u"), ("c3", "x")]}
    )


def test_without_a_circles_model_nothing_is_staged(spark, tmp_path):
    assert not run_pipeline(spark, tmp_path, ("ingest", "circles"), **INPUTS, models=ALS).staged("circles").exists()
