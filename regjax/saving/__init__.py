"""Models as versioned JSON. docs/saved-models.md states the format, which every later release must read."""
