"""The tables of the pipeline file that name inputs."""

from pydantic import Field

from recsys_spark.settings import Settings


class Source(Settings):
    path: str | None = None
    table: str | None = None
    query: str | None = None
    url: str | None = None
    filter: str | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    max_age: str | None = None


class RatingsInput(Source):
    liked: str | None = None
    seen: str | None = None


class TrustInput(Source):
    symmetric: bool = False


class RelationInput(Source):
    source: str
    target: str


class NodesInput(Source):
    label: str | None = None
