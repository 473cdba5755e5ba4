"""The pipeline file as a whole, and the tables that shape lists, evaluation and the engine."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AwareDatetime,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    model_validator,
)

from recsys_spark import limits
from recsys_spark.config.inputs import NodesInput, RatingsInput, RelationInput, Source, TrustInput
from recsys_spark.config.operations import GateSettings, RetentionSettings
from recsys_spark.config.similar import SimilarSettings
from recsys_spark.errors import suggest
from recsys_spark.settings import Settings

Name = Annotated[str, StringConstraints(pattern=r"^[^\W_][\w-]*$", max_length=64)]
"""Names become task ids and file names, and Spark skips a file whose name starts with an underscore."""

BLEND, POPULAR = "blend", "popular"


class ListSettings(Settings):
    k: int = Field(10, ge=1, le=limits.K)
    model: str | None = None
    """By default, the model or blend that did best on held-out data."""
    where: str | None = None
    """A SQL condition on `item.*` and `user.*` attributes, applied before top-k."""
    users: str | None = None
    """A SQL condition on `user.*` attributes: only these users get this list."""
    repeats: bool = False
    """Whether items that a user has seen may be listed."""
    repeat_after_days: PositiveFloat | None = None
    """Seen items may be listed again after this long."""
    max_per_category: PositiveInt | None = None
    categories: NonNegativeInt = 3
    """How many of each user's most active categories get a list of their own."""


class EvaluationSettings(Settings):
    k: int | None = Field(None, ge=1, le=limits.K)
    """By default, the first list's."""
    holdout: float | None = Field(None, gt=0, lt=1)
    """The share of ratings held out: by default the latest 5% where there are times, and otherwise 20% by hash."""
    cutoff: AwareDatetime | None = None
    """A fixed cut-off in place of that share."""
    users: NonNegativeInt = 20_000
    """The most users to evaluate. Past it, they are sampled by hash. With 0, nothing is held out."""
    blend: bool = True


class TuningSettings(Settings):
    trials: NonNegativeInt | None = None
    """Fits per model. By default, named models are not tuned and the chosen ones are, less as the data grows."""
    every_days: PositiveFloat = 30
    """How long tuned settings are reused."""


class EngineSettings(Settings):
    placement: Literal["auto", "local", "cluster"] = "auto"
    driver_mb: PositiveInt = 4096
    """`auto` is local while the run is expected to need no more memory than this."""
    task_mb: PositiveInt = 2048
    broadcast_mb: NonNegativeInt | None = None
    """Larger matrices are routed; 0 routes all. By default 256 on a cluster, and no limit locally."""
    block_entries: PositiveInt = 2_000_000
    scratch: str | None = None
    """Where tasks exchange blocks. All workers must reach it. By default, the run's folder in the warehouse."""


class Pipeline(Settings):
    name: Name = "pipeline"
    """By default, the file's."""
    warehouse: str
    schedule: str = "0 2 * * *"
    ratings: RatingsInput | None = None
    trust: TrustInput | None = None
    relations: dict[Name, RelationInput] = Field(default_factory=dict)
    nodes: dict[Name, NodesInput] = Field(default_factory=dict)
    models: dict[Name, dict[str, Any]] = Field(default_factory=dict)
    """Each is checked by its own class, which is too heavy to import for commands that only read."""
    similar: dict[Name, SimilarSettings] = Field(default_factory=dict)
    lists: dict[Name, ListSettings] = Field(default_factory=lambda: {"default": ListSettings()}, min_length=1)
    evaluation: EvaluationSettings = EvaluationSettings()
    tuning: TuningSettings = TuningSettings()
    gate: GateSettings = GateSettings()
    retention: RetentionSettings = RetentionSettings()
    engine: EngineSettings = EngineSettings()
    spark: dict[str, str | bool | int | float] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        if not self.schema_relations:
            raise ValueError("there is no input; add [ratings], [trust] or [relations.NAME]")
        if taken := {"ratings", "trust"} & self.relations.keys():
            raise ValueError(f"relations.{taken.pop()}: that name belongs to a built-in input; choose another")
        if BLEND in self.models or self.models.get(POPULAR, {}).get("kind", POPULAR) != POPULAR:
            raise ValueError(f"models: the names '{BLEND}' and '{POPULAR}' are built in; choose another")
        if self.ratings is None and (needing := {"models", "lists"} & self.model_fields_set):
            raise ValueError(f"[{min(needing)}] needs a [ratings] input")
        types = {end for ends in self.schema_relations.values() for end in ends}
        for node_type in self.nodes.keys() - types:
            raise ValueError(f"nodes.{node_type}: no input has that node type; {suggest(node_type, types)}")
        return self

    @property
    def schema_relations(self) -> dict[str, tuple[str, str]]:
        """The source and target type of every input that holds pairs."""
        built_in = {"ratings": (self.ratings, ("user", "item")), "trust": (self.trust, ("user", "user"))}
        declared = {name: (relation.source, relation.target) for name, relation in self.relations.items()}
        return {name: ends for name, (given, ends) in built_in.items() if given} | declared

    @property
    def inputs(self) -> dict[str, Source]:
        """Every input by the name that it has in `rejects`: ratings, trust, a relation's, or nodes.TYPE."""
        built_in = {name: given for name, given in (("ratings", self.ratings), ("trust", self.trust)) if given}
        return {**built_in, **self.relations, **{f"nodes.{name}": given for name, given in self.nodes.items()}}
