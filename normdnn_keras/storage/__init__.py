"""Files: arrays, atomic writes and the run folder."""
