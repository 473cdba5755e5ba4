"""One file per method, written once against blocks."""
