"""The object detector's widget."""
