import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "recsys_spark"
LAYERS = [
    {"kernels"},
    {"blocks", "config"},
    {"models", "inputs", "warehouse", "runtime", "session"},
    {"stages", "report"},
    {"cli", "airflow", "api"},
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}


@pytest.mark.parametrize("layer", LEVELS)
def test_imports_point_one_way(layer):
    files = [*PACKAGE.glob(f"{layer}/**/*.py"), *PACKAGE.glob(f"{layer}.py")]
    imported = {
        node.module.split(".")[1]
        for file in files
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("recsys_spark.")
    }
    assert files
    assert not {name for name in imported if LEVELS.get(name, 0) > LEVELS[layer]}
