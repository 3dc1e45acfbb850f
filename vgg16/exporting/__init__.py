"""Model files for other tools."""
