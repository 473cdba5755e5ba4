"""`init`, `check`, `demo`, the examples, and the manual's page on inputs."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest

from recsys_spark.cli.main import main
from recsys_spark.config.load import load_pipeline
from recsys_spark.config.pipeline import Pipeline
from tests.networks import SHARED_DATA

ROOT = Path(__file__).parents[2]


@pytest.fixture
def init(tmp_path, monkeypatch):
    """The tables that `init` writes for files with these contents."""
    monkeypatch.chdir(tmp_path)

    def init(files):
        for name, content in files.items():
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        assert main(["init", *files]) == 0
        load_pipeline("pipeline.toml")
        return tomllib.loads(Path("pipeline.toml").read_text())

    return init


def test_init_then_check_on_spreadsheet_exports(spark, init, capsys):
    ratings = "Bewertungen März\r\nCustomer ID;Product ID;Stars;Date\r\n1;7;4,5;31.01.2024\r\n2;8;3;01.02.2024\r\n"
    catalogue = pd.DataFrame({"sku": [7, 8], "name": ["A", "B"], "genres": ["x|y", "z"], "weight": [0.1, 2]})
    tables = init(
        {"export.csv": ratings.encode("cp1252"), "follows.txt": "1 2\n2 1\n", "shop.parquet": catalogue.to_parquet()}
    )
    assert tables["relations"]["category"]["columns"] == {"item": "sku", "category": "genres", "weight": ""}
    assert tables["nodes"]["item"] == {"path": "shop.parquet", "columns": {"id": "sku"}, "label": "name"}

    assert main(["check", "pipeline.toml"]) == 0
    output = capsys.readouterr().out
    for line in ("rating from 3 to 4.5", "time from 2024-01-31 to 2024-02-01", "trust: 2 rows", "category: 3 rows"):
        assert line in output
    assert "placement: local" in output
    assert not Path("warehouse").exists()


def test_init_leaves_ambiguous_dates_to_the_user(spark, init, capsys):
    assert "time_format" not in init({"a.csv": "user,item,date\n1,2,01/02/2024\n"})["ratings"]
    assert 'time_format = "d/M/yyyy" or time_format = "M/d/yyyy"' in Path("pipeline.toml").read_text()
    assert main(["check", "pipeline.toml"]) == 2
    assert "set time_format" in capsys.readouterr().err


def test_init_names_the_columns_of_files_without_headers(init):
    tables = init(
        {
            "ratings.dat": "1::10::5::978300760\n1::11::3::978302109\n2::10::3::978301968\n",
            "movies.dat": "10::Up, Up (2009)::Comedy|Family\n11::Heat (1995)::Crime\n",
        }
    )
    assert tables["ratings"] == {"path": "ratings.dat", "separator": "::", "names": ["user", "item", "rating", "time"]}
    assert (tables["relations"]["category"]["split"], tables["nodes"]["item"]["label"]) == ("|", "label")


def test_init_keeps_an_existing_file(init, capsys):
    init({"a.jsonl": '{"user_id": 1, "song": "a", "plays": 3}\n'})
    assert main(["init", "a.jsonl"]) == 2
    assert "--force" in capsys.readouterr().err


def test_check_warns_of_inputs_that_share_no_id(spark, init, capsys):
    init({"a.csv": "user,item,note\n007,a,x\n", "trust.csv": "truster,trustee\n7,8\n"})
    assert main(["check", "pipeline.toml"]) == 0
    output = capsys.readouterr().out
    assert "warning: no user in this sample is in that of ratings" in output
    assert "columns not used: note" in output


def test_demo_publishes_and_shows_lists(spark, tmp_path, capsys):
    assert main(["demo", str(tmp_path)]) == 0
    output = capsys.readouterr().out
    assert output.count("list default") == 3
    assert spark.sql(re.search("SELECT .*", output)[0]).count() == 3 * 2000


def test_demo_leaves_a_used_folder_alone(tmp_path):
    (tmp_path / "mine.txt").touch()
    assert main(["demo", str(tmp_path)]) == 2
    assert [file.name for file in tmp_path.iterdir()] == ["mine.txt"]


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the published data sets")
@pytest.mark.parametrize(
    ("name", "folder", "line"),
    [
        ("movielens", "as-published", "ratings: 100,836 rows"),
        ("filmtrust", "as-published", "trust: 1,853 rows"),
        ("ciaodvd", "as-published", "ratings: 72,665 rows"),
        ("dblp", ".", "nodes.venue: 20 rows"),
    ],
)
def test_examples_read_the_data_as_published(spark, monkeypatch, capsys, name, folder, line):
    monkeypatch.setenv("DATA", str(SHARED_DATA / folder))
    assert main(["check", str(ROOT / "pipelines" / f"{name}.toml")]) == 0
    output = capsys.readouterr().out
    assert line in output
    assert not re.search("rejected|warning", output)


def test_the_manual_names_every_setting_and_its_examples_are_valid():
    page = (ROOT / "docs" / "inputs.md").read_text()
    for example in re.findall(r"```toml\n(.*?)```", page, re.DOTALL):
        for source in Pipeline.parse({"warehouse": "w", **tomllib.loads(example)}, "example").inputs.values():
            assert [key for key in type(source).model_fields if f"`{key}`" not in page] == []


def test_the_wheel_carries_what_an_installed_user_needs(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    names = set(ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    assert {f"recsys_spark/{name}" for name in ("jobs/ingest.py", "demo.toml", "warehouse/tables.py")} <= names
