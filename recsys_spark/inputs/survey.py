"""For `check`: what an input's first rows hold, and how large it is."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

SAMPLE_ROWS = 100_000


@dataclass(frozen=True)
class Survey:
    good: pa.Table
    """The good rows of the sample."""
    reasons: Counter[str]
    """Why the others were rejected."""
    rows: int
    """Good rows, as far as they were counted."""
    distinct: list[int]
    """Ids in each id column, to within a few percent."""
    is_whole: bool
    """Whether the counts cover the whole input."""

    @property
    def sampled(self) -> int:
        return len(self.good) + self.reasons.total()

    def spans(self) -> list[str]:
        """The range of each value, where a misread unit or date would show."""
        spans = []
        for name in ("rating", "weight", "time") if len(self.good) else ():
            if name in self.good.column_names:
                ends = pc.min_max(self.good[name]).as_py().values()
                shown = [
                    f"{datetime.fromtimestamp(end, UTC):%Y-%m-%d}" if name == "time" else f"{end:g}" for end in ends
                ]
                spans.append(f"{name} from {' to '.join(shown)}")
        return spans


def survey(frame: DataFrame, ids: list[str], count_all: bool) -> Survey:
    frame = frame.drop("attributes", "row")
    sample = frame.limit(SAMPLE_ROWS).toArrow()
    good = sample.filter(pc.is_null(sample["reject"]))
    reasons = Counter(sample["reject"].drop_null().to_pylist())
    is_whole = len(sample) < SAMPLE_ROWS
    if is_whole or not count_all:
        return Survey(good, reasons, len(good), [pc.count_distinct(good[name]).as_py() for name in ids], is_whole)
    counts = frame.where(F.col("reject").isNull()).select(F.count("*"), *map(F.approx_count_distinct, ids))
    rows, *distinct = counts.collect()[0]
    return Survey(good, reasons, rows, distinct, is_whole=True)
