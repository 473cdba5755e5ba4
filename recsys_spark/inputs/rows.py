"""The steps that every input shares: find its columns, filter it, and say why a row is bad."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recsys_spark.config.inputs import Source, TextType
from recsys_spark.errors import InputError
from recsys_spark.inputs.cells import fault, parse_natural
from recsys_spark.inputs.failures import summary
from recsys_spark.inputs.head import natural_type
from recsys_spark.inputs.table import BROKEN, ORIGIN, Table, column
from recsys_spark.secrets import patterns_in


class Rows:
    """A table on its way to a `Reading`. Every method only extends the query plan."""

    def __init__(self, table: Table, source: Source) -> None:
        self.table, self.source = table, source
        self._as_read = {name: f"__own{index}" for index, name in enumerate(table.names)}
        self.frame = table.frame.withColumns({copy: column(name) for name, copy in self._as_read.items()})
        self.faults: list[Column] = []
        self.is_broken = F.col(BROKEN).isNotNull()

    def own(self, name: str) -> Column:
        """A source column as it was read, whatever has been done under its name since."""
        return F.col(self._as_read[name])

    def kind(self, name: str) -> T.DataType:
        return self.frame.schema[name].dataType

    @contextmanager
    def _blaming(self, setting: str) -> Iterator[None]:
        try:
            yield
        except AnalysisException as error:
            if missing := (error.getMessageParameters() or {}).get("objectName"):
                raise InputError(f"{setting}: {self.table.lacks(missing.replace('`', ''))}") from None
            raise InputError(f"{setting}: {summary(error)}") from None

    def keep(self, value: Column) -> Column:
        name = f"__kept{len(self.frame.columns)}"
        self.frame = self.frame.withColumn(name, value)
        return F.col(name)

    def add(self, name: str, expression: str, setting: str) -> Column:
        """A new column, from a column's name or SQL."""
        own = self.table.find(expression)
        if own is None and re.fullmatch(r"\w+", expression) and not re.fullmatch(r"\d+|true|false", expression, re.I):
            raise InputError(f"{setting}: {self.table.lacks(expression)}")
        with self._blaming(setting):
            self.frame = self.frame.withColumn(name, column(own) if own else F.expr(expression))
        return column(name)

    def add_condition(self, name: str, expression: str, setting: str) -> Column:
        """A new column that is never null."""
        with self._blaming(setting):
            self.frame = self.frame.withColumn(name, F.expr(expression))
        if not isinstance(self.kind(name), T.BooleanType):
            raise InputError(f'{setting} must be true or false for each row, as in "rating >= 4"')
        return F.coalesce(name, F.lit(False))

    def require(self, role: str, *other_names: str) -> str:
        """The expression for a role that must be there."""
        names = [role, *other_names]
        given = next(filter(None, [*map(self.source.columns.get, names), *map(self.table.find, names)]), None)
        if given is None:
            raise InputError(self.table.lacks(role, f' (name it with columns = {{ {role} = "…" }})'))
        return given

    def optional(self, role: str, taken: Collection[str]) -> str | None:
        """The expression for a role that may be absent. `taken` are those of other roles."""
        if role in self.source.columns:
            return self.source.columns[role] or None
        free = {name.lower(): name for name in self.table.names if name not in map(self.table.find, taken)}
        if role not in free and (near := get_close_matches(role, free, n=1, cutoff=0.85)):
            cure = f'set columns = {{ {role} = "{free[near[0]]}" }}, or {{ {role} = "" }} to ignore it'
            raise InputError(f"{self.table.title} has '{free[near[0]]}' but no column '{role}'; {cure}")
        return free.get(role)

    def mentioned(self, expressions: Iterable[str | None]) -> list[str]:
        text = re.sub(r"'[^']*'", "", " ".join(filter(None, expressions)))
        return [name for name in self.table.names if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.I)]

    def give_types(self, names: Iterable[str], known: Mapping[str, TextType]) -> list[Column]:
        """Let these columns of a text file be numbers, booleans and times, and return the faults of that."""
        if not self.table.heads:
            return []
        for name in self.source.types:
            if not self.table.find(name):
                raise InputError(f"types: {self.table.lacks(name)}")
        declared = {self.table.find(name): kind for name, kind in [*known.items(), *self.source.types.items()]}
        parsed = {}
        for name in names:
            sample = [cell for head in self.table.heads if name in head.names for cell in head.column(name)]
            if (kind := declared.get(name) or natural_type(sample, self.source.decimal or ".")) != "string":
                parsed[name] = parse_natural(name, self.own(name), kind, self.source)
        if parsed:
            self.frame = self.frame.withColumns({name: cell.value for name, cell in parsed.items()})
        return [fault for cell in parsed.values() for fault in cell.faults]

    def apply_filter(self, doubts: list[Column]) -> None:
        """A row that cannot be judged, for one of `doubts`, stays in order to be rejected."""
        if self.source.filter:
            wanted = self.add_condition("__wanted", self.source.filter, "filter")
            in_doubt = F.col("__wanted").isNull() & F.coalesce(*doubts, F.lit(None)).isNotNull()
            self.frame = self.frame.where(F.when(self.is_broken, True).otherwise(wanted | in_doubt))

    def finish(self, **columns: Column) -> DataFrame:
        """`columns`, then `reject` and `row`."""
        # An unclosed quote swallows any number of rows, so one reject would understate the damage.
        line = F.btrim(BROKEN, F.lit("\r\n"))
        swallowed = fault(F.lit(True), "the row", line, "runs over several lines; close its quote")
        cause = "the line is not valid JSON"
        if self.table.heads:
            cause = f"the row does not have {len(self.table.heads[0].names)} cells; check `separator` and `multiline`"
        broken = F.when(line.contains("\n"), F.raise_error(swallowed)).when(self.is_broken, cause)
        reject = F.concat(F.col(ORIGIN), F.lit(": "), F.coalesce(broken, *self.faults))

        cells = F.struct(*(self.own(name).alias(name) for name in self._as_read))
        row = F.when(self.is_broken, F.to_json(F.struct(line.alias("line")))).otherwise(F.to_json(cells))
        reject = self.keep(reject)
        return self.frame.select(
            *(value.alias(name) for name, value in columns.items()),
            self._redacted(reject).alias("reject"),
            F.when(reject.isNotNull(), self._redacted(row)).alias("row"),
        )

    def _redacted(self, text: Column) -> Column:
        # Credentials cannot reach a row, and naming them here would put them in the query plan.
        for pattern, reference in patterns_in(self.source.model_dump_json(exclude={"url", "options"})).items():
            text = F.regexp_replace(text, pattern, "\\" + reference)
        return text
