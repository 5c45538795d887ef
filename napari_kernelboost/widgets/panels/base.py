"""What the panels have in common."""

from pathlib import Path

from qtpy.QtWidgets import QWidget

from napari_kernelboost.widgets.controller import Controller


class Panel(QWidget):
    """Holds no state of its own: `refresh` shows the workbench's, after every change."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller, self.bench, self.session = controller, controller.bench, controller.session
        self.act = controller.action
        controller.changed.connect(self.refresh)

    def refresh(self) -> None:
        """Bring the controls up to date."""

    @property
    def folder(self) -> Path | None:
        """Where a file dialog starts: at the project, or else at the current image."""
        files = self.session.current.origin.files if self.session.current else ()
        file = self.controller.documents.path or next(iter(files), None)
        return file.parent if file else None
