"""Reads every kind of source into DataFrames of one shape."""
