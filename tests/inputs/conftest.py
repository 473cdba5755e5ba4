from datetime import UTC, datetime

import pytest

from recsys_spark.config.inputs import RatingsInput
from recsys_spark.inputs.reading import read_pairs, reading_errors

AS_OF = datetime(2026, 1, 1, tzinfo=UTC)


class Read:
    """The good rows, sorted and without `reject` and `row`, and the bad ones."""

    def __init__(self, reading):
        self.reading, rows = reading, reading.frame.collect()
        self.good = sorted(tuple(row)[:-2] for row in rows if row.reject is None)
        self.bad = [row for row in rows if row.reject is not None]
        self.reasons = [row.reject for row in self.bad]


@pytest.fixture
def read(spark, tmp_path):
    """Read an input. Text or bytes are first saved as `file`."""

    def read(content=None, kind=RatingsInput, file="input.csv", **settings):
        if content is not None:
            (tmp_path / file).write_bytes(content if isinstance(content, bytes) else content.encode())
            settings["path"] = tmp_path / file
        if "path" in settings:
            settings["path"] = str(settings["path"])
        with reading_errors("input"):
            return Read(read_pairs(spark, "input", kind(**settings), AS_OF))

    return read
