"""The text of a meta path, and the paths that a schema allows.

item-category-item              node types, where one relation joins each pair
item-directed-person-acted-item a relation's name, where several do
user-~trust-user                a relation followed backwards: a user's followers
user=item-category-item=user    the two ratings marked = must be equal
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from recsys_spark import limits
from recsys_spark.errors import InputError
from recsys_spark.models.base import Schema
from recsys_spark.models.network import RATINGS, Network


@dataclass(frozen=True)
class Step:
    relation: str
    source: str
    target: str
    backwards: bool = False
    matched: bool = False
    """Whether this is one of the two ratings that must be equal."""

    @property
    def reversed(self) -> "Step":
        return replace(self, source=self.target, target=self.source, backwards=not self.backwards)

    @property
    def name(self) -> str:
        return f"~{self.relation}" if self.backwards and self.source == self.target else self.relation


Path = tuple[Step, ...]


def schema_of(network: Network) -> Schema:
    return Schema({name: (relation.source, relation.target) for name, relation in network.relations.items()})


def reverse(path: Path) -> Path:
    return tuple(step.reversed for step in reversed(path))


def is_round_trip(path: Path) -> bool:
    """Whether the second half retraces the first."""
    return path == reverse(path)


def steps_from(schema: Schema, node_type: str) -> list[Step]:
    forwards = [Step(name, *ends) for name, ends in sorted(schema.relations.items())]
    return [step for forward in forwards for step in (forward, forward.reversed) if step.source == node_type]


def paths_from(schema: Schema, node_type: str, longest: int) -> Iterator[Path]:
    """Every path of 1 to `longest` steps."""
    for step in steps_from(schema, node_type) if longest else ():
        yield (step,)
        yield from ((step, *rest) for rest in paths_from(schema, step.target, longest - 1))


def spell(path: Path, schema: Schema) -> str:
    """Text that `parse_path` reads back as `path`."""
    return path[0].source + "".join(("=" if step.matched else "-") + _spell_step(step, schema) for step in path)


def parse_path(text: str, schema: Schema, source: str | None = None, target: str | None = None) -> Path:
    """`source` and `target` are the types at which the path must start and end, if that matters."""
    try:
        path = tuple(_Reader(text, schema).steps())
        if not 1 <= len(path) <= limits.PATH_STEPS:
            raise ValueError(f"a path has 1 to {limits.PATH_STEPS} steps")
        matched = [step for step in path if step.matched]
        if matched and (len(matched) != 2 or any(step.relation != RATINGS for step in matched)):
            raise ValueError("= must mark exactly two steps between user and item, as in user=item=user")
        if source not in (None, path[0].source) or target not in (None, path[-1].target):
            raise ValueError(f"here a path must lead from {source} to {target}")
    except ValueError as error:
        raise InputError(f"path '{text}': {error}") from None
    return path


def _spell_step(step: Step, schema: Schema) -> str:
    rivals = [other for other in steps_from(schema, step.source) if other.target == step.target]
    return step.target if len(rivals) == 1 else f"{step.name}-{step.target}"


class _Reader:
    """Names may hold hyphens themselves, so the text is matched against those that can come next, longest first."""

    def __init__(self, text: str, schema: Schema) -> None:
        self.rest, self.schema = "-" + re.sub(r"\s*([-=])\s*", r"\1", text.strip()), schema

    def steps(self) -> Iterator[Step]:
        types = sorted({end for ends in self.schema.relations.values() for end in ends})
        here = self._take(types)
        if here is None:
            raise ValueError(f"it must start with a node type; choose from: {', '.join(types)}")
        unfinished = None
        while self.rest:
            matched, options = self.rest[0] == "=", steps_from(self.schema, here)
            named = {step.name: step for step in reversed(options)}
            named |= {f"~{step.relation}": step for step in options if step.backwards}
            word = self._take([*named, *(step.target for step in options)])
            by_type = [step for step in options if step.target == word and not step.name.startswith("~")]
            if len(by_type) == 1:
                step, unfinished = by_type[0], None
            elif word in named:
                step = named[word]
                unfinished = None if self.rest.startswith("-") and self._take([step.target]) else step
            elif unfinished and unfinished.reversed in by_type:
                # In item-directed-item the relation stands for its far end, and so for the way back too.
                step, unfinished = unfinished.reversed, None
            else:
                unknown = re.split("[-=]", self.rest[1:])[0]
                problem = f"several relations join {here} and {word}" if word else f"'{unknown}' cannot follow {here}"
                valid = ", ".join(f"{here}-{_spell_step(step, self.schema)}" for step in options)
                raise ValueError(f"{problem}; the valid steps are {valid}")
            yield replace(step, matched=matched)
            here = step.target

    def _take(self, words: list[str]) -> str | None:
        for word in sorted(words, key=len, reverse=True):
            if re.match(rf"[-=]{re.escape(word)}([-=]|$)", self.rest):
                self.rest = self.rest[1 + len(word) :]
                return word
        return None
