from datetime import timedelta

import pytest

from recsys_spark.config.load import load_pipeline
from recsys_spark.config.pipeline import Pipeline
from recsys_spark.errors import InputError
from recsys_spark.secrets import redact

START = 'warehouse = "out"\n[ratings]\n'
MINIMAL = START + 'path = "r.csv"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, name="my shop.toml", **options):
        (tmp_path / name).write_text(text)
        return load_pipeline(tmp_path / name, **options)

    return load


def test_paths_start_at_the_file_and_the_override_at_the_current_folder(load, tmp_path, monkeypatch):
    pipeline = load("\ufeff" + MINIMAL + '[trust]\npath = "s3a://b/t"\n[engine]\nscratch = "tmp"')
    assert (pipeline.name, pipeline.trust.path) == ("my-shop", "s3a://b/t")
    places = pipeline.warehouse, pipeline.ratings.path, pipeline.engine.scratch
    assert places == tuple(str(tmp_path / name) for name in ("out", "r.csv", "tmp"))
    monkeypatch.chdir(tmp_path.parent)
    pipeline = load(MINIMAL, "pipeline.toml", warehouse="other")
    assert (pipeline.name, pipeline.warehouse) == (tmp_path.name, str(tmp_path.parent / "other"))


def test_environment_values_are_read_and_then_hidden(load, monkeypatch):
    monkeypatch.setenv("WORD", "p@ss.word")
    monkeypatch.setenv("SHORT", "q1")
    ratings = load(START + 'url = "jdbc:x:${WORD}/${SHORT}/${UNSET:-d}/$${WORD}"\ntable = "t"').ratings
    assert ratings.url == "jdbc:x:p@ss.word/q1/d/${WORD}"
    assert redact(redact("xp@ss.word p%40ss.word q1 q12")) == "x${WORD} ${WORD} ${SHORT} q12"


def test_settings_survive_a_round_trip(load):
    pipeline = load(MINIMAL + 'max_age = "36h"\nencoding = "Latin-1"\nseparator = "tab"')
    assert pipeline.ratings.max_age == timedelta(hours=36)
    assert Pipeline.model_validate(pipeline.model_dump(mode="json", exclude_none=True)).ratings == pipeline.ratings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MINIMAL + 'seperator = ";"', "did you mean 'separator'"),
        (MINIMAL + 'columns = { usr = "a" }', "did you mean 'user'"),
        (MINIMAL + 'columns = { user = "item" }', "two different columns"),
        (MINIMAL + 'columns = { rating = "a", weight = "b" }', "either rating"),
        (MINIMAL + 'table = "t"', "not path and table"),
        (MINIMAL + "max_age = 3", "a number and a unit"),
        (MINIMAL + 'time_format = "dd/mm/yyyy"', "MM is the month"),
        (MINIMAL + 'time_format = "%Y-%m-%d"', "give a pattern"),
        (MINIMAL + 'encoding = "ansi-ish"', "unknown encoding"),
        (START + 'table = "t"\nseparator = ";"', "only to `path`"),
        (START + 'url = "jdbc:x"', "`table` or `query`"),
        (START + 'path = "${NOT_SET}"', "NOT_SET is not set"),
        (START + "path = r.csv", "line 3"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(load, text, cause):
    with pytest.raises(InputError, match=r"my shop\.toml: [^\n]*$") as refusal:
        load(text)
    assert cause in str(refusal.value)


def test_a_missing_pipeline_file_gets_the_nearest_name(load, tmp_path):
    load(MINIMAL, "shop.toml")
    with pytest.raises(InputError, match=r"did you mean 'shop\.toml'"):
        load_pipeline(tmp_path / "shpo.toml")
