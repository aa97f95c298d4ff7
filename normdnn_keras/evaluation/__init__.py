"""Metrics, slices, drift, importance and calibration, over batches of scored rows."""
