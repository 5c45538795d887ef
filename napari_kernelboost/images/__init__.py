"""Axes, strokes, normalising, and the files that hold images and models."""
