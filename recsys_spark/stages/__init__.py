"""The steps of a run. Each writes only under its run id, until the publisher takes over."""
