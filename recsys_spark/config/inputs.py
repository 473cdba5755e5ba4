"""The tables of the pipeline file that name inputs."""

import codecs
import re
from datetime import timedelta
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from recsys_spark.errors import suggest
from recsys_spark.settings import Settings

Format = Literal["csv", "json", "parquet", "delta"]
TextType = Literal["string", "double", "boolean", "timestamp"]

TICKS_PER_SECOND = {"seconds": 1.0, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
TEXT_SETTINGS = ("separator", "header", "names", "skip_lines", "multiline", "encoding", "types")

_DURATION = re.compile(r"(\d+(?:\.\d+)?) *(m|min|minutes?|h|hours?|d|days?|w|weeks?)")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class Source(Settings):
    """Where an input's rows come from, and how to read them."""

    path: str | None = Field(None, min_length=1)
    """A file, folder or glob, local or a URI."""
    table: str | None = Field(None, min_length=1)
    """A table of Spark's catalogue, or of the database at `url`."""
    query: str | None = Field(None, min_length=1)
    """Spark SQL, or the SQL of the database at `url`. `:as_of` is the run's time."""
    url: str | None = None
    """A JDBC URL."""
    format: Format | None = None
    """By default, the one that the files' names show; other names are delimited text."""
    options: dict[str, str | bool | int] = Field(default_factory=dict)
    """Passed to Spark's reader as they are."""

    separator: str | None = Field(None, min_length=1)
    """By default a comma, or a tab in .tsv files. "whitespace" is any run of spaces and tabs."""
    header: bool | None = None
    """Whether the first row names the columns. By default it does, unless `names` is set."""
    names: list[str] | None = Field(None, min_length=1)
    """The columns' names, in order."""
    skip_lines: int = Field(0, ge=0, le=1000)
    """Lines to ignore at the top of each file."""
    multiline: bool = False
    """Allow line breaks in quoted cells even if the first megabyte has none. Each file is then read by one task."""
    encoding: str = "utf-8"
    """Any encoding that both Python and Java know."""
    types: dict[str, TextType] = Field(default_factory=dict)
    """The types that text columns have in expressions and rules, where their first rows mislead."""

    decimal: Literal[".", ","] | None = None
    """The decimal mark of numbers written as text. By default a point, where that is unambiguous."""
    time_format: str | None = None
    """A Spark pattern such as "dd/MM/yyyy HH:mm", or the unit of Unix times. By default ISO 8601, or any such unit."""
    ids: Literal["text", "numbers"] | None = None
    """Whether an id written `7.0` is that text, or the number 7. By default its row is rejected."""

    filter: str | None = None
    """A SQL condition on the source's own columns."""
    columns: dict[str, str] = Field(default_factory=dict)
    """A column name or SQL expression for each role whose column has another name. "" leaves a role out."""
    max_rejects: float = Field(0.05, ge=0, le=1)
    """The run fails if more than this share of the rows is bad."""
    max_age: timedelta | None = Field(None, gt=timedelta(0))
    """The gate refuses a run whose newest row is older than this, such as "36h" or "2 days"."""

    @field_validator("max_age", mode="before")
    @classmethod
    def _read_duration(cls, value: Any) -> Any:
        if isinstance(value, str) and (match := _DURATION.fullmatch(value.strip().lower())):
            return timedelta(**{_UNITS[match[2][0]]: float(match[1])})
        if value is None or isinstance(value, timedelta) or str(value).startswith("P"):
            return value
        raise ValueError('give a number and a unit, such as "90m", "36h", "2d" or "1w"')

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f"unknown encoding '{name}'; common ones are utf-8, utf-16 and windows-1252") from None
        return codecs.lookup(name).name.removesuffix("-sig")

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, separator: str | None) -> str | None:
        if separator in ("tab", r"\t"):
            return "\t"
        if separator not in (None, "whitespace") and re.search(r'[\w"\\\r\n]', separator):
            raise ValueError('give the characters between cells, such as ";", "\\t" or "::", or "whitespace"')
        return separator

    @field_validator("time_format")
    @classmethod
    def _check_time_format(cls, pattern: str | None) -> str | None:
        if pattern is None or pattern in TICKS_PER_SECOND:
            return pattern
        letters = set(re.sub(r"'[^']*'", "", pattern))
        # Spark would take "mm" for minutes and "hh" for a 12-hour clock without a word.
        if letters & set("%YD") or "y" not in letters or ("d" in letters and not letters & set("ML")):
            units = ", ".join(TICKS_PER_SECOND)
            raise ValueError(f'give a pattern such as "dd/MM/yyyy HH:mm:ss" (MM is the month), or one of: {units}')
        if "h" in letters and "a" not in letters:
            raise ValueError('"hh" needs "a" for AM and PM; a 24-hour clock is "HH"')
        return pattern

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        origins = [key for key in ("path", "table", "query") if getattr(self, key)]
        if self.url is not None and not self.url.startswith("jdbc:"):
            raise ValueError("url must start with jdbc:, as in jdbc:postgresql://HOST/DATABASE; files go in `path`")
        if self.url is not None and origins not in (["table"], ["query"]):
            raise ValueError("url needs either `table` or `query`")
        if len(origins) != 1:
            raise ValueError(f"set exactly one of path, table and query, not {' and '.join(origins) or 'none'}")
        if self.path is None and (idle := self.changed("format", *TEXT_SETTINGS)):
            raise ValueError(f"{idle[0]} applies only to `path`; remove it")
        if self.options and self.query and not self.url:
            raise ValueError("options do not apply to a Spark SQL query; remove them")
        return self

    def changed(self, *keys: str) -> list[str]:
        """Those of `keys` that are not at their default."""
        fields = type(self).model_fields
        return [key for key in keys if getattr(self, key) != fields[key].get_default(call_default_factory=True)]


class PairsInput(Source):
    """An input whose rows join two nodes."""

    split: str | None = Field(None, min_length=1)
    """What separates several values in one cell of the second id column, such as "|"."""

    @property
    def ends(self) -> tuple[str, str]:
        """The roles of the two id columns."""
        raise NotImplementedError

    @property
    def values(self) -> tuple[str, ...]:
        """The optional roles."""
        return tuple(role for role in ("weight", "time") if role not in self.ends)

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        roles = [*self.ends, *self.values]
        for role, column in self.columns.items():
            if role not in roles:
                raise ValueError(f"columns: unknown role '{role}'; {suggest(role, roles)}")
            if role in self.ends and not column:
                raise ValueError(f"columns.{role} cannot be left out")
        first, second = (self.columns.get(role, role) for role in self.ends)
        if first.lower() == second.lower():
            raise ValueError(f"columns: {' and '.join(self.ends)} are both '{first}'; name two different columns")
        return self


class RatingsInput(PairsInput):
    liked: str | None = None
    """A SQL condition. By default the top quarter or so of the scale, or every event where there is no rating."""
    seen: str | None = None
    """A SQL condition for the rows that keep an item out of the user's lists. By default, all."""

    @property
    def ends(self) -> tuple[str, str]:
        return "user", "item"

    @property
    def values(self) -> tuple[str, ...]:
        return "rating", "weight", "time"

    @model_validator(mode="after")
    def _check_one_value(self) -> Self:
        if self.columns.get("rating") and self.columns.get("weight"):
            raise ValueError("columns: keep either rating (the latest wins) or weight (they add up)")
        return self


class TrustInput(PairsInput):
    symmetric: bool = False
    """Whether each edge also holds the other way, as friendship does."""

    @property
    def ends(self) -> tuple[str, str]:
        return "truster", "trustee"


class RelationInput(PairsInput):
    source: str = Field(pattern=r"^\w+$", max_length=64)
    """A node type. It has no hyphen, because hyphens join the steps of a meta path."""
    target: str = Field(pattern=r"^\w+$", max_length=64)
    """A node type."""

    @property
    def ends(self) -> tuple[str, str]:
        types = self.source, self.target
        by_side = self.source == self.target or {"source", "target"} & (self.columns.keys() - set(types))
        return ("source", "target") if by_side else types


class NodesInput(Source):
    """A catalogue. In `columns`, `id` or the node type names the id column, and other keys add attributes."""

    label: str | None = None
    """A column name or SQL expression: what people call the node."""
