"""The failures that a user can act on, each with its exit status."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Shown as one line, with no trace."""

    exit_status = 1


class InputError(UserError):
    """The pipeline file or an input is wrong, or past a stated limit."""

    exit_status = 2


class Refused(UserError):
    """The quality gate kept a run from going live."""

    exit_status = 3


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all of them."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    if nearest := get_close_matches(name.lower(), by_lower, n=1):
        return f"did you mean '{by_lower[nearest[0]]}'?"
    return f"choose from: {', '.join(sorted(by_lower.values()))}" if by_lower else "there are none"
