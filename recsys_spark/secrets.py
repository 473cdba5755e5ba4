"""`${NAME}` in a pipeline file: reads the environment, and keeps what it read out of logs, tables and reports."""

import os
import re
from urllib.parse import quote

from recsys_spark.errors import InputError

_REFERENCE = re.compile(r"\$\$\{|\$\{(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}")
_SHORT = 5
"""Values up to this length are hidden only as whole words, or `1` would garble every number."""

_references: dict[str, str] = {}
"""`${NAME}` for each value that was read."""


def expand(text: str) -> str:
    """Fill in `${NAME}` and `${NAME:-default}`. `$${` gives a plain `${`."""

    def read(match: re.Match[str]) -> str:
        name, default = match["name"], match["default"]
        if name is None:
            return "${"
        if value := os.environ.get(name):
            _references.update(dict.fromkeys([value, quote(value, safe="")], f"${{{name}}}"))
            return value
        if default is None and name not in os.environ:
            raise InputError(f"the environment variable {name} is not set")
        return default or ""

    return _REFERENCE.sub(read, text)


def patterns_in(text: str) -> dict[str, str]:
    """For each value in `text`, longest first: a regular expression for Python and Java, and its `${NAME}`."""
    values = sorted((value for value in _references if value in text), key=len, reverse=True)
    return {
        re.escape(value) if len(value) > _SHORT else rf"(?<!\w){re.escape(value)}(?!\w)": _references[value]
        for value in values
    }


def redact(text: str) -> str:
    """Put `${NAME}` back in place of every value that was read from the environment."""
    patterns = patterns_in(text)
    if not patterns:
        return text
    references = list(patterns.values())
    either = "|".join(f"({pattern})" for pattern in patterns)
    # What is already hidden matches first and stays, so that redacting twice is harmless.
    return re.sub(
        rf"\$\{{\w+\}}|{either}", lambda match: references[match.lastindex - 1] if match.lastindex else match[0], text
    )
