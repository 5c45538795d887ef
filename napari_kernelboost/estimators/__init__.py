"""The public estimators, their presets and their metrics."""
