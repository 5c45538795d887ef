"""Segmentation from a few strokes, with boosted trees that learn their own filters."""
