"""Stages keep ids as text. The published `user` and `item` columns have the type of the ratings source."""

import re

import pyarrow as pa

from recsys_spark.location import Location

_TYPES = {
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
}
_WHOLE = re.compile(r"0|-?[1-9][0-9]*")
_REAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(E-?[0-9]+)?")


def id_types(folder: Location) -> dict[str, pa.DataType]:
    """The id columns that are not text in the tables of the run in `folder`."""
    types = {}
    for column, name in (folder / "manifest.json").read_json()["id_types"].items():
        if decimal := re.fullmatch(r"decimal\((\d+),(\d+)\)", name):
            types[column] = pa.decimal128(int(decimal[1]), int(decimal[2]))
        elif name in _TYPES:
            types[column] = _TYPES[name]
    return types


def fits(text: str, kind: pa.DataType) -> bool:
    """Whether an id is still itself in a column of that type: `7` is, as an integer, and `007` is not."""
    if pa.types.is_integer(kind):
        bound = 2 ** (kind.bit_width - 1)
        return bool(_WHOLE.fullmatch(text)) and -bound <= int(text) < bound
    if pa.types.is_floating(kind):
        return bool(_REAL.fullmatch(text))
    try:
        spelled = pa.scalar(text).cast(kind).cast(pa.string()).as_py()
        # A decimal column pads 7 to 7.00, which is still the same id.
        return bool(spelled == text or (pa.types.is_decimal(kind) and _REAL.fullmatch(text)))
    except pa.ArrowInvalid:
        return False


def misfits(ids: pa.Array, kind: pa.DataType) -> list[str]:
    """Those of `ids` that do not fit. There are seldom any, so try all at once first."""
    try:
        if ids.cast(kind).cast(pa.string()).equals(ids):
            return []
    except pa.ArrowInvalid:
        pass
    return [text for text in ids.to_pylist() if not fits(text, kind)]
