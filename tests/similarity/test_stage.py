import json

import pandas as pd
import pytest

from recsys_spark.cli.main import main
from recsys_spark.config.load import load_pipeline
from recsys_spark.errors import InputError
from recsys_spark.location import Location
from recsys_spark.stages.adhoc_similarity import adhoc_similarity
from recsys_spark.stages.graph import STAGES
from recsys_spark.stages.similarity import check_similar
from recsys_spark.warehouse.tables import read_live
from tests.networks import SHARED_DATA
from tests.pipelines import ALS, run_pipeline, staged, taste_groups, write_pipeline

ITEMS = pd.DataFrame({"item": [f"i{number}" for number in range(60)], "category": [f"c{n % 4}" for n in range(60)]})
CATEGORY = {"category": {"path": ITEMS, "source": "item", "target": "category"}}


@pytest.fixture(scope="module")
def published(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("similar")
    catalogue = ITEMS.assign(title="It's " + ITEMS["item"], in_stock=ITEMS["item"] != "i12")
    run = run_pipeline(
        spark,
        folder,
        [stage.name for stage in STAGES],
        ratings=taste_groups(),
        relations=CATEGORY,
        nodes={"item": {"path": catalogue, "label": "title"}},
        models=ALS,
        lists={"default": {"where": "item.in_stock"}},
        similar={"kind": {"path": "item-category-item", "k": 3}, "taste": {"model": "als", "k": 3}},
    )
    return run, str(folder / "pipeline.toml")


def test_paths_and_vectors_share_the_table_and_refill_past_a_withdrawn_item(published):
    rows = staged(published[0], "similar")
    assert rows.groupby(["name", "source"])["rank"].agg(list).tolist() == [[1, 2, 3]] * 120
    assert not rows.eval("target == source or target == 'i12'").any()
    assert (rows.source.str[1:].astype(int) % 4 == rows.target.str[1:].astype(int) % 4).all()
    assert rows.query("name == 'kind' and source == 'i0'").target.tolist() == ["i16", "i20", "i24"]


@pytest.mark.parametrize("text", ["i0", "It's i0"])
def test_an_object_is_found_by_id_or_label(published, capsys, text):
    assert main(["similar", published[1], text, "--name", "kind", "--json"]) == 0
    assert [row["target_label"] for row in json.loads(capsys.readouterr().out)] == ["It's i16", "It's i20", "It's i24"]
    assert main(["similar", published[1], text]) == 0
    assert "taste: item i0 (It's i0)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["'; DROP"], "has neighbours"),
        (["i0", "--name", "kin"], "did you mean 'kind'"),
        (["i0", "--type", "user"], "i0"),
    ],
)
def test_a_failed_look_up_is_one_line(published, capsys, arguments, message):
    assert main(["similar", published[1], *arguments]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"path": "item-genre-item"}, "similar.x: .*valid steps are item-category, item-user"),
        ({"path": "user-item", "measure": "pathsim"}, "round trip"),
        ({"model": "alz"}, "did you mean 'als'"),
        ({"model": "als", "node_type": "users"}, "did you mean 'user'"),
        ({"model": "als", "measure": "pathsim"}, "go with a path"),
        ({"k": 3}, "either a path or a model"),
    ],
)
def test_a_wrong_table_is_found_without_data(tmp_path, table, message):
    file = write_pipeline(tmp_path, ratings=taste_groups(), relations=CATEGORY, models=ALS, similar={"x": table})
    with pytest.raises(InputError, match=message):
        check_similar(load_pipeline(file))


@pytest.mark.skipif(not (SHARED_DATA / "dblp").exists(), reason="needs the shared data")
def test_faloutsos_in_a_network_with_no_ratings(spark, tmp_path):
    def relation(file, target):
        options = {"separator": "\t", "header": False, "names": ["paper", target]}
        return {"path": str(SHARED_DATA / "dblp" / file), "source": "paper", "target": target, **options}

    relations = {"wrote": relation("paper_author.txt", "author"), "venue": relation("paper_conf.txt", "venue")}
    similar = {"peers": {"path": "author-paper-venue-paper-author", "k": 4}}
    run = run_pipeline(spark, tmp_path, (), relations=relations, similar=similar)
    adhoc_similarity(run, Location.of(tmp_path / "out"))

    authors = pd.read_csv(SHARED_DATA / "dblp" / "author.txt", sep="\t", names=["id", "name"], dtype=str)
    names, rows = authors.set_index("id").name, read_live(Location.of(tmp_path), "out").to_pandas()
    rows = rows[rows.source.map(names) == "Christos Faloutsos"].sort_values("rank")
    assert rows.target.map(names).tolist() == ["Jiawei Han", "Rakesh Agrawal", "Hans-Peter Kriegel", "Jian Pei"]
    assert rows.score.tolist() == pytest.approx([0.906, 0.901, 0.839, 0.831], abs=5e-4)
    assert not run.folder.exists()
    assert not (run.warehouse / "similar").exists()
