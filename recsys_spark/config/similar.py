"""A `[similar.NAME]` table."""

from recsys_spark.settings import Settings


class SimilarSettings(Settings):
    path: str | None = None
    measure: str = "pathsim"
    k: int = 20
