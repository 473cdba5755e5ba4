"""Input past one of these limits is refused."""

ID_LENGTH = 512
LINE_LENGTH = 1_000_000
PATH_STEPS = 8
RANK = 1024
K = 1000
CATEGORIES = 100_000
USER_GROUPS = 1000
"""Distinct combinations of the user attributes that one list's `where` reads."""
LISTED_REJECTS = 100_000
"""Not a refusal: past this many rows of one input, rejects are counted but not listed."""
