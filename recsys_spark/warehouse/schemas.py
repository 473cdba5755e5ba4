"""The columns of every table, as stages write them: ids as text, and no run id."""

import pyarrow as pa

_TEXT, _INT, _REAL = pa.string(), pa.int32(), pa.float64()

_RANKED = [("rank", _INT), ("item", _TEXT), ("score", _REAL)]
_EXPLAINED = [
    ("source", _TEXT),
    ("reason", _TEXT),
    ("reason_kind", _TEXT),
    ("reason_item", _TEXT),
    ("reason_category", _TEXT),
    ("reason_count", _INT),
]

SCHEMAS: dict[str, pa.Schema] = {
    "recommendations": pa.schema([("list", _TEXT), ("user", _TEXT), *_RANKED, *_EXPLAINED]),
    "category_recommendations": pa.schema(
        [("list", _TEXT), ("user", _TEXT), ("category", _TEXT), *_RANKED, *_EXPLAINED]
    ),
    "popular": pa.schema([("list", _TEXT), ("category", _TEXT), *_RANKED]),
    "similar": pa.schema(
        [
            ("name", _TEXT),
            ("source_type", _TEXT),
            ("source", _TEXT),
            ("rank", _INT),
            ("target_type", _TEXT),
            ("target", _TEXT),
            ("score", _REAL),
        ]
    ),
    "circles": pa.schema(
        [("model", _TEXT), ("category", _TEXT), ("truster", _TEXT), ("trustee", _TEXT), ("weight", _REAL)]
    ),
    "labels": pa.schema([("node_type", _TEXT), ("id", _TEXT), ("label", _TEXT)]),
    "path_weights": pa.schema([("model", _TEXT), ("path", _TEXT), ("weight", _REAL)]),
    "rejects": pa.schema([("input", _TEXT), ("reason", _TEXT), ("row", _TEXT)]),
    "metrics": pa.schema(
        [
            ("model", _TEXT),
            ("segment", _TEXT),
            ("metric", _TEXT),
            ("value", _REAL),
            ("stderr", _REAL),
            ("users", pa.int64()),
        ]
    ),
    # These two stay in the run's folder: the first for the report, the second for rollback.
    "samples": pa.schema([("user", _TEXT), ("item", _TEXT), ("rating", _REAL), ("liked", pa.bool_())]),
    "withdrawn": pa.schema([("list", _TEXT), ("item", _TEXT)]),
}
