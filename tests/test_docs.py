"""Runs the pipeline files, commands and code that the manual shows, on a small made-up shop."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
import tomli_w

from recsys_spark.cli.main import COMMANDS, main
from recsys_spark.config.load import load_pipeline
from recsys_spark.stages.checks import check_pipeline
from recsys_spark.synthetic import write_dataset

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def shop(spark, tmp_path_factory):
    """The folder in which the manual's full example has been published."""
    folder = tmp_path_factory.mktemp("manual")
    write_dataset(folder, users=150, items=80, ratings=2000, format="csv")
    (folder / "pipeline.toml").write_text(blocks("docs/pipeline-file.md", "toml")[0])
    assert main(["run", str(folder / "pipeline.toml")]) == 0
    return folder


def test_the_readme_gets_a_user_from_files_to_lists(spark, tmp_path, monkeypatch, capsys):
    write_dataset(tmp_path, users=60, items=40, ratings=500, format="csv").unlink()
    monkeypatch.chdir(tmp_path)
    lines = [line for block in blocks("README.md", "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("recsys-spark")]
    assert [main(command) for command in commands] == [0] * 4
    assert "Because you liked" in capsys.readouterr().out
    Path("pipeline.toml").write_text(blocks("README.md", "toml")[0])
    assert main(["check", "pipeline.toml"]) == 0


def test_the_other_commands(shop, monkeypatch, capsys):
    monkeypatch.chdir(shop)
    for command in [
        "status pipeline.toml",
        "show pipeline.toml 42 --json",
        "similar pipeline.toml 7",
        "paths pipeline.toml --path item-user-item --measure pathsim --k 10 --out peers",
        "predict pipeline.toml --pairs ratings.csv --out predictions",
        "evaluate pipeline.toml --pin pinned.toml",
        "prune pipeline.toml --dry-run",
    ]:
        assert main(command.split()) == 0, command
    assert "against best" in capsys.readouterr().out
    assert main(["predict", "pipeline.toml", "--pairs", "ratings.csv", "--out", "warehouse/recommendations"]) == 2


def test_the_python_api_example(shop, monkeypatch, capsys):
    code = blocks("docs/python.md", "python")[0]
    exec(re.sub(r'"([\w-]+\.csv)"', lambda file: repr(str(shop / file[1])), code), {})
    assert capsys.readouterr().out.count("only showing top 20 rows") == 3


def test_the_queries(shop, spark):
    def here(code):
        return code.replace("/data/warehouse", str(shop / "warehouse")).replace("'default'", "'home'")

    for query in here(blocks("docs/tables.md", "sql")[0]).split(";")[:-1]:
        assert spark.sql(query).count() == 10
    for code in blocks("docs/tables.md", "python")[:2]:
        scope = {}
        exec(here(code).replace('"default"', '"home"'), scope)
        assert len(scope["rows"]) >= 10


@pytest.mark.parametrize("page", ["factor-models", "other-models", "similarity"])
def test_every_model_table_is_valid(page, tmp_path):
    base = tomllib.loads(blocks("docs/pipeline-file.md", "toml")[0]) | {"models": {"als": {"kind": "als"}}}
    for block in blocks(f"docs/{page}.md", "toml"):
        (tmp_path / "pipeline.toml").write_text(tomli_w.dumps(base | tomllib.loads(block)))
        pipeline = load_pipeline(tmp_path / "pipeline.toml")
        check_pipeline(pipeline)
        assert pipeline.models


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_exist(page):
    text = page.read_text()
    assert all((page.parent / link).exists() for link in re.findall(r"\]\((?!http)([^)#]+)", text))
    assert set(re.findall(r"(?:`|^|  )recsys-spark ([a-z]+)", text, re.MULTILINE)) <= set(COMMANDS)
