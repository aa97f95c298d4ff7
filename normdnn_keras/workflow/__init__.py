"""The commands as functions. Nothing is imported here, so each loads only what it needs."""
