"""A widget that knows when napari has closed it."""

from typing import Any

from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QWidget


class Docked(QWidget):
    def closeEvent(self, event: Any) -> None:
        self._shut_down()

    def changeEvent(self, event: Any) -> None:
        # napari closes a dock by taking the widget out of it, and sends no close event.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self._shut_down()

    def _shut_down(self) -> None:
        """Stop all work and let go of the viewer. It may be called more than once."""
        raise NotImplementedError
