"""Nightly top-k recommendations from ratings, trust and catalogues."""
