"""What the least-squares factor models share."""
