"""The ids that must not appear in any table again."""

from collections.abc import Iterable
from datetime import UTC, datetime
from uuid import uuid4

from pydantic import BaseModel

from recsys_spark.location import Location


class Erasure(BaseModel):
    node_type: str
    ids: list[str]
    at: datetime


def record_erasure(warehouse: Location, node_type: str, ids: Iterable[str]) -> None:
    erasure = Erasure(node_type=node_type, ids=sorted(ids), at=datetime.now(UTC))
    (warehouse / "_erasures" / f"{erasure.at:%Y%m%dT%H%M%S}-{uuid4().hex[:8]}.json").write_json(
        erasure.model_dump(mode="json")
    )


def erasures(warehouse: Location) -> list[Erasure]:
    return [Erasure.model_validate(file.read_json()) for file in (warehouse / "_erasures").children()]


def erased(warehouse: Location) -> dict[str, set[str]]:
    """Every erased id, by node type."""
    ids: dict[str, set[str]] = {}
    for erasure in erasures(warehouse):
        ids.setdefault(erasure.node_type, set()).update(erasure.ids)
    return ids
