"""The `[gate]` and `[retention]` tables."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from recsys_spark.settings import Settings


class GateSettings(Settings):
    min_volume: float = Field(0.7, ge=0, le=1)
    """The least rows of each input, and users served by each list, as a share of the live release's."""
    max_volume: float | None = Field(None, ge=1)
    """The most rows of each input, as a multiple of the live release's."""
    max_rejects_rise: float = Field(0.02, ge=0, le=1)
    """How far an input's share of rejected rows may rise above the live release's."""
    min_served: float = Field(0.5, ge=0, le=1)
    """The least share of its users that a new list must serve."""
    max_list_change: float = Field(0.3, ge=0, le=1)
    """How far a list's share of short lists, or of fallback rows, may rise above the live release's."""
    min_variety: float = Field(0.3, ge=0, le=1)
    """The least distinct items in a list, as a share of the live release's."""
    min_quality: float = Field(0.75, ge=0, le=1)
    """The least nDCG, as a share of the live release's."""
    beat_popular: bool = True
    """Whether a list may not fall behind plain popularity."""
    standard_errors: NonNegativeFloat = 3
    """A change within this many standard errors is noise, and passes."""


class RetentionSettings(Settings):
    releases: PositiveInt = 3
    """How many releases stay ready for rollback, the live one included."""
    unpublished_days: NonNegativeFloat = 7
    """How long a failed, refused or interrupted run can be resumed."""
    report_days: NonNegativeFloat = 30
    """How long reports and rejected rows stay. Metrics and the list of releases stay for good."""
    vacuum_hours: NonNegativeInt = 24
    """How long a table's replaced files stay, for queries that are still reading them."""
    erased_days: NonNegativeFloat = 30
    """How long an erased id may stay in files other than the live tables."""
