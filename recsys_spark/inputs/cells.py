"""Turns cells into ids, numbers and times. A cell that could mean two things is a fault, never a guess."""

from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recsys_spark import limits
from recsys_spark.config.inputs import TICKS_PER_SECOND, Source, TextType
from recsys_spark.errors import InputError
from recsys_spark.inputs.head import MISSING

_LARGEST_NUMBER = 1e15
"""Past this a double drops digits, and sums of squares overflow float32."""
_UNIX_RANGES = [(1e8, 1e10, 1.0), (3e11, 1e13, 1e3), (3e14, 1e16, 1e6), (3e17, 1e19, 1e9)]
"""(least, most, ticks per second). From 1980 to 2286 a Unix time shows its unit."""
_LARGEST_COUNTER = 1800
"""Smaller numbers can only order the rows. Larger ones may be years, spreadsheet days, or dates like 20240131."""
_YEARS_1_TO_9999 = (-62_135_596_800, 253_402_300_799)


@dataclass(frozen=True)
class Parsed:
    value: Column
    faults: list[Column]
    """Each is a reason to reject the row, or null."""


Keep = Callable[[Column], Column]
"""Makes an expression a column of its own, so that Spark computes it once however often it is used."""


def fault(condition: Column, role: str, cell: Column, cause: str) -> Column:
    shown = F.translate(F.substring(cell.cast("string"), 1, 40), "\r\n", "  ")
    return F.when(condition, F.concat(F.lit(f"{role} '"), shown, F.lit(f"' {cause}")))


def _empty(role: str, cell: Column, kind: T.DataType) -> Column:
    is_empty = cell.isNull() | (F.trim(cell) == "") if isinstance(kind, T.StringType) else cell.isNull()
    return F.when(is_empty, f"{role} is empty")


def parse_id(role: str, cell: Column, kind: T.DataType, source: Source, is_text_file: bool) -> Parsed:
    """Integers stay as they are, and all else becomes text."""
    if isinstance(kind, T.MapType | T.StructType | T.ArrayType | T.BinaryType):
        raise InputError(f"{role} is a {kind.simpleString()}; in `columns`, make it text or a number with SQL")
    faults = [_empty(role, cell, kind)]
    if isinstance(kind, T.IntegralType):
        return Parsed(cell, faults)
    text = cell.cast("string")
    if isinstance(kind, T.FloatType | T.DoubleType):
        # One missing value makes pandas store a column of integers this way.
        exact = 2**24 if isinstance(kind, T.FloatType) else 2**53
        faults.append(fault(~(F.abs(cell) <= exact), role, cell, "is not exact; store ids as integers or text"))
    if isinstance(kind, T.FractionalType):
        whole = cell.try_cast("decimal(38,0)")
        return Parsed(F.when(whole == cell, whole.cast("string")).otherwise(text), faults)

    too_long = (F.octet_length(text) > limits.ID_LENGTH) & (F.length(text) > limits.ID_LENGTH)
    faults.append(fault(too_long, role, text, f"is past the limit of {limits.ID_LENGTH} characters"))
    if is_text_file:
        faults.append(fault(text.contains("\ufffd"), role, text, f"is not {source.encoding}; set `encoding`"))
        # The quote has swallowed any number of rows, so one reject would understate the damage.
        unclosed = fault(F.lit(True), role, text, "runs over several lines; close the quote before it")
        faults.append(F.when(text.contains("\n"), F.raise_error(unclosed)))
    has_mark = text.contains(".") | text.contains(",")  # far cheaper than the patterns
    if source.ids == "numbers":
        text = F.when(has_mark, F.regexp_replace(text, r"^(-?\d+)[.,]00?$", "$1")).otherwise(text)
        not_whole = ~text.rlike(r"^-?\d+$") & text.rlike(r"^-?\d[\d.,]*([eE][+-]?\d+)?$")
        faults.append(fault(not_whole, role, text, 'is not a plain whole number; export it again, or set ids = "text"'))
    elif source.ids is None and is_text_file:
        reformatted = has_mark & text.rlike(r"^-?\d+[.,]0+$|^\d[.,]\d+[eE]\+\d+$|^[1-9]\d{0,2}([.,]\d{3})+$")
        cause = 'looks reformatted by a spreadsheet; set ids = "numbers", or ids = "text" to keep it'
        faults.append(fault(reformatted, role, text, cause))
    return Parsed(text, faults)


def _number(cell: Column, kind: T.DataType, decimal: str | None) -> Column:
    if isinstance(kind, T.StringType) and decimal == ",":
        # Swapped, so that a point, which may group thousands, is no number.
        cell = F.translate(cell, ",.", ".,")
    return cell.try_cast("double")


def parse_number(role: str, cell: Column, kind: T.DataType, source: Source, keep: Keep) -> Parsed:
    if not isinstance(kind, T.NumericType | T.StringType | T.BooleanType | T.NullType):
        raise InputError(f"{role} is a {kind.simpleString()}, not a number; choose another in `columns`")
    value = keep(_number(cell, kind, source.decimal))
    faults = [_empty(role, cell, kind)]
    if isinstance(kind, T.StringType):
        other = "." if source.decimal == "," else ","
        if source.separator == ";" and source.decimal is None:  # the mark of a locale whose points group thousands
            grouped = cell.contains(".") & cell.rlike(r"^-?[1-9]\d{0,2}\.\d{3}$")
            faults.append(fault(grouped, role, cell, 'may be a thousand times more; if it is not, set decimal = "."'))
        cause = f'is not a number; if "{other}" is its decimal mark, set decimal = "{other}"'
        faults.append(fault(value.isNull() & cell.contains(other), role, cell, cause))
        faults.append(fault(value.isNull(), role, cell, "is not a number"))
    # Spark orders NaN above every number.
    faults.append(fault(F.abs(value) > _LARGEST_NUMBER, role, cell, "is not a number, or is too large"))
    if role == "weight":
        faults.append(fault(value < 0, role, cell, "is negative"))
    return Parsed(value, faults)


def _iso_time(text: Column) -> Column:
    # A bare cast would also take "12:30" for today, and "2024" for New Year.
    return F.when(text.like("____-%-%"), text).when(text.like("____/%/%"), F.replace(text, F.lit("/"), F.lit("-")))


def parse_time(cell: Column, kind: T.DataType, source: Source, keep: Keep) -> Parsed:
    """Unix seconds. Times with no zone are in UTC."""
    pattern, cause = source.time_format, f'does not fit time_format = "{source.time_format}"'
    if isinstance(kind, T.DateType | T.TimestampType | T.TimestampNTZType):
        value, cause = cell.cast("timestamp").cast("double"), "is out of range"
    elif not isinstance(kind, T.NumericType | T.StringType | T.NullType):
        raise InputError(f"time is a {kind.simpleString()}, not a time; choose another in `columns`")
    elif pattern in TICKS_PER_SECOND:
        value = _number(cell, kind, source.decimal) / TICKS_PER_SECOND[pattern]
    elif pattern:
        value = F.try_to_timestamp(cell.cast("string"), F.lit(pattern)).cast("double")
    else:
        cause = 'is not clearly an ISO or Unix time; set time_format, such as "dd/MM/yyyy", "yyyy" or "seconds"'
        # A failed cast to a number throws inside Spark, which is slow, so dates are kept from it.
        is_date = F.substring(cell, 5, 1).isin("-", "/") if isinstance(kind, T.StringType) else F.lit(False)
        number = keep(F.when(~is_date, _number(cell, kind, source.decimal)))
        value = F.when((number >= 0) & (number <= _LARGEST_COUNTER), number)
        for least, most, ticks in _UNIX_RANGES:
            value = value.when((number >= least) & (number <= most), number / ticks)
        value = value.when(is_date, _iso_time(cell.cast("string")).try_cast("timestamp").cast("double"))
    value = keep(value)
    # Seeming nondeterministic stops Spark from copying all of the above into each filter on the time.
    in_range = (value >= _YEARS_1_TO_9999[0]) & (value <= _YEARS_1_TO_9999[1]) & (F.spark_partition_id() >= 0)
    value = keep(F.when(in_range, value))
    return Parsed(value, [_empty("time", cell, kind), fault(value.isNull(), "time", cell, cause)])


def parse_natural(name: str, cell: Column, kind: TextType, source: Source) -> Parsed:
    """A text cell as the type that its column seems to have."""
    value = _number(cell, T.StringType(), source.decimal) if kind == "double" else cell.try_cast(kind)
    value = F.when(~F.lower(cell).isin(*MISSING), value)
    misfit = value.isNull() & ~F.lower(cell).isin(*MISSING)
    return Parsed(value, [fault(misfit, name, cell, f'is not a {kind}; set types = {{ "{name}" = "string" }}')])
