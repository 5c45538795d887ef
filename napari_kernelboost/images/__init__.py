"""Axes, strokes, tiles, and the files that hold images and models."""
