"""The napari plugin: Qt panels, and the glue between layers and the workbench."""
