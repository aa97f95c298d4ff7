"""The Beam jobs: preprocessing and batch scoring."""
