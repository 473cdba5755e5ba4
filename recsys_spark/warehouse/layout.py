"""Where things are in a warehouse.

WAREHOUSE/
    TABLE/                 Delta tables
    _runs/RUN_ID/          everything that one run made
    _reports/RUN_ID.html
    _erasures/             one file per request to erase
    _format.json, _lease
"""

from datetime import UTC, datetime

from pyarrow import fs

from recsys_spark.errors import InputError
from recsys_spark.location import Location

FORMAT = 1

LIVE_TABLES = ("recommendations", "category_recommendations", "popular", "similar", "circles", "labels", "path_weights")
"""Each holds exactly the live release."""
HISTORY_TABLES = ("metrics", "rejects")
"""Each holds rows of many runs, published or not."""


def open_warehouse(warehouse: Location) -> None:
    """Record the format version of a new warehouse, or check that of an old one."""
    if (warehouse / "_format.json").exists():
        require_warehouse(warehouse)
        return
    # Publishing replaces tables, which must not happen to a stranger's.
    for table in (*LIVE_TABLES, *HISTORY_TABLES, "releases"):
        if (warehouse / table).exists():
            raise InputError(f"{warehouse} already holds '{table}', which recsys-spark did not write; choose another")
    (warehouse / "_format.json").write_json({"version": FORMAT})


def require_warehouse(warehouse: Location) -> None:
    """For commands that must not create one."""
    if not (warehouse / "_format.json").exists():
        raise InputError(f"there is no warehouse at {warehouse}; `recsys-spark run` creates it")
    version = (warehouse / "_format.json").read_json()["version"]
    if version != FORMAT:
        raise InputError(
            f"{warehouse} has format {version}, and this recsys-spark reads format {FORMAT}; "
            "use the version that wrote it, or a new warehouse"
        )


def run_folders(warehouse: Location) -> list[Location]:
    return (warehouse / "_runs").children()


def run_folder(warehouse: Location, run_id: str) -> Location:
    return warehouse / "_runs" / run_id


def is_kept(warehouse: Location, run_id: str) -> bool:
    """Prune deletes the manifest first, so a folder that has one has lost nothing."""
    return (run_folder(warehouse, run_id) / "manifest.json").exists()


def staged_files(folder: Location, table: str) -> list[Location]:
    return [file for file in (folder / "tables" / table).children() if not file.name.startswith("_")]


def report_file(warehouse: Location, run_id: str) -> Location:
    return warehouse / "_reports" / f"{run_id}.html"


def write_times(folder: Location) -> list[datetime]:
    """When each file under `folder` was written."""
    system, path = folder.resolve()
    found = system.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=True))
    return [datetime.fromtimestamp(entry.mtime_ns / 1e9, UTC) for entry in found if entry.is_file]
