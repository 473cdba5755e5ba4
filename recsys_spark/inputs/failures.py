"""Spark's failures while reading, as one line each."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException, PythonException

from recsys_spark import limits
from recsys_spark.errors import InputError
from recsys_spark.secrets import redact

_CAUSED_BY_INPUT = re.compile(
    r"FAILED_READ_FILE|FAILED_JDBC|MALFORMED_|USER_RAISED|CAST_|CANNOT_PARSE|DIVIDE_BY_ZERO|SQLSTATE: (22|42)"
    r"|TextParsingException|SQLException|ClassNotFoundException|Charset|DATETIME_PATTERN|CONFLICTING_"
)


@contextmanager
def reading_errors(name: str) -> Iterator[None]:
    """Blame input `name` for what its data or settings caused. A lost worker or a full disk stays what it is."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(f"{name}: "):
            raise
        raise InputError(redact(f"{name}: {error}")) from None
    except PythonException:
        raise
    except (PySparkException, Py4JJavaError) as error:
        if not _CAUSED_BY_INPUT.search(str(error)):
            raise
        raise InputError(redact(f"{name}: {summary(error)}")) from None


def summary(error: Exception) -> str:
    text = redact(str(error))
    if "maximum number of characters" in text:
        return f"a cell is past the limit of {limits.LINE_LENGTH:,} characters; look for a quote that is never closed"
    causes = [_first_line(error)]
    if isinstance(error, Py4JJavaError):
        causes, cause = [], error.java_exception
        while cause is not None:
            causes.append(_first_line(cause.getMessage() or cause.toString()))
            cause = cause.getCause()
    causes = [cause for cause in causes if not cause.startswith("Job aborted")] or causes
    return " ".join(dict.fromkeys([causes[0], causes[-1]]))[:600]


def _first_line(message: object) -> str:
    line = redact(str(message)).strip().partition("\n")[0]
    return re.sub(r"^\[[A-Z_.]+\] | ?SQLSTATE: .*", "", line)
