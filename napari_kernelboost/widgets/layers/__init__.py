"""The main widget's layers: images, strokes and results, kept in step with the workbench."""
