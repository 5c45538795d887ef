"""Images, strokes, classes and the live loop, with no Qt and no napari."""
