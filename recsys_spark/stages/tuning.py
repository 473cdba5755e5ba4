"""Coordinate search over a model's settings, under a budget of fits."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

Table = dict[str, Any]
HALF_LIVES = (15.0, 60.0, 240.0, 720.0, None)


def tune(
    start: Table, choices: Mapping[str, Sequence[Any]], trials: int, quality: Callable[[Table], float]
) -> tuple[Table, list[Table]]:
    """The best table found, and each trial's settings and quality.

    One setting at a time moves through its choices for as long as that helps: up, or else down.
    """
    history: list[Table] = []
    tried: dict[tuple[Any, ...], float] = {}

    def judged(table: Table) -> float:
        values = tuple(table.get(setting) for setting in choices)
        if values not in tried and len(tried) < trials:
            tried[values] = quality(table)
            history.append(dict(zip(choices, values, strict=True)) | {"quality": tried[values]})
        return tried.get(values, float("-inf"))

    best, before = start, None
    while best != before:
        before = best
        for setting, values in choices.items():
            for direction in _either_side(best.get(setting), values):
                origin = best
                for value in direction:
                    if judged(best) >= judged(moved := best | {setting: value}):
                        break
                    best = moved
                if best is not origin:
                    break
    return {setting: value for setting, value in best.items() if value is not None}, history


def _either_side(current: Any, values: Sequence[Any]) -> list[Sequence[Any]]:
    if isinstance(current, str | bool):
        return [[value] for value in values if value != current]

    def size(value: float | None) -> float:
        return float("inf") if value is None else value

    above = [value for value in values if size(value) > size(current)]
    return [above, [value for value in reversed(values) if size(value) < size(current)]]
