"""The ids that must not appear in any table again."""

from datetime import datetime

from pydantic import BaseModel

from recsys_spark.location import Location


class Erasure(BaseModel):
    node_type: str
    ids: list[str]
    at: datetime
    purged: bool = False
    """Whether prune has removed every file that may hold these ids."""

    def save(self, warehouse: Location) -> None:
        (warehouse / "_erasures" / f"{self.at:%Y%m%dT%H%M%S.%f}-{self.node_type}.json").write_json(
            self.model_dump(mode="json")
        )


def erasures(warehouse: Location) -> list[Erasure]:
    return [Erasure.model_validate(file.read_json()) for file in (warehouse / "_erasures").children()]


def erased(warehouse: Location) -> dict[str, set[str]]:
    """Every erased id, by node type."""
    ids: dict[str, set[str]] = {}
    for erasure in erasures(warehouse):
        ids.setdefault(erasure.node_type, set()).update(erasure.ids)
    return ids
