"""The `[gate]` and `[retention]` tables."""

from recsys_spark.settings import Settings


class GateSettings(Settings):
    pass


class RetentionSettings(Settings):
    pass
