"""Reads a pipeline file."""

import re
import tomllib
from pathlib import Path
from typing import Any

from recsys_spark.config.pipeline import Pipeline
from recsys_spark.errors import InputError, suggest
from recsys_spark.location import Location
from recsys_spark.secrets import expand


def load_pipeline(file: str | Path, warehouse: str | None = None) -> Pipeline:
    """The checked pipeline, with every path absolute. `warehouse` replaces the file's, and starts at this folder."""
    file = Path(file).expanduser()
    values = _read_toml(file)
    if warehouse is not None:
        values.pop("warehouse", None)
    try:
        values = _expanded(values)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None

    folder = file.resolve().parent
    values.setdefault("name", _name_from(folder.name if file.stem == "pipeline" else file.stem))
    _anchor(values, "warehouse", folder)
    _anchor(values.get("engine"), "scratch", folder)
    groups = [group for group in (values.get("relations"), values.get("nodes")) if isinstance(group, dict)]
    for source in [values.get("ratings"), values.get("trust"), *(one for group in groups for one in group.values())]:
        _anchor(source, "path", folder)
    if warehouse is not None:
        values["warehouse"] = str(Location.of(warehouse))
    return Pipeline.parse(values, str(file))


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        others = [other.name for other in file.parent.glob("*.toml")]
        cure = suggest(file.name, others) if others else "`recsys-spark init FILES` writes one"
        raise InputError(f"{file}: no such pipeline file; {cure}") from None
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}; name a pipeline file") from None
    except UnicodeDecodeError:
        raise InputError(f"{file}: a pipeline file must be TOML, saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file}: not valid TOML: {error}") from None


def _expanded(value: Any) -> Any:
    match value:
        case str():
            return expand(value)
        case list():
            return [_expanded(entry) for entry in value]
        case dict():
            return {key: _expanded(entry) for key, entry in value.items()}
    return value


def _name_from(text: str) -> str:
    return re.sub(r"[^\w-]+", "-", text).strip("-")[:64] or "pipeline"


def _anchor(table: Any, key: str, folder: Path) -> None:
    """Make a relative path start at `folder`. Values of the wrong type are left for validation to name."""
    if isinstance(table, dict) and isinstance(path := table.get(key), str) and path and "://" not in path:
        table[key] = str(folder / Path(path).expanduser())
