"""An opened source: its rows as they come, and what is known about them."""

from dataclasses import dataclass, field
from datetime import datetime

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark.errors import suggest
from recsys_spark.inputs.head import Head

ORIGIN = "__origin"
"""The name of the row's file or table."""
BROKEN = "__broken"
"""The text of a row that could not be cut into cells, or null."""


def column(name: str) -> Column:
    """A column whose name may hold dots or spaces."""
    return F.col(f"`{name.replace('`', '``')}`")


@dataclass(frozen=True)
class Table:
    frame: DataFrame
    """The source's own columns, ORIGIN and BROKEN."""
    title: str
    """What messages call it."""
    version: str | None = None
    modified: datetime | None = None
    heads: list[Head] = field(default_factory=list)
    """For delimited text, one for each layout among the files."""

    @property
    def names(self) -> list[str]:
        return [name for name in self.frame.columns if name not in (ORIGIN, BROKEN)]

    def find(self, name: str) -> str | None:
        return next((own for own in self.names if own.lower() == name.lower()), None)

    def lacks(self, name: str, cure: str = "") -> str:
        """The message for a column that is not there. `cure` is added unless the file shows a better one."""
        advice = self.heads[0].advice(name) if self.heads else None
        return f"{self.title} has no column '{name}'; {advice or suggest(name, self.names)[:300] + cure}"
