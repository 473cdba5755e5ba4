"""The recsys-spark command."""
