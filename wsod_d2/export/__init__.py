"""Writing results for other tools."""
