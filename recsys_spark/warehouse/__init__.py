"""The Delta tables that users read, and the record of runs and releases."""
