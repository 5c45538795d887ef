"""Background jobs that report on Qt's thread."""

from collections.abc import Callable

from qtpy.QtCore import QObject, Qt, Signal

from napari_kernelboost.workbench.jobs import Lane, Mailbox


class Waker(QObject):
    """`wake`, from any thread, has `woken` called soon on Qt's. Calls close together count once."""

    _signal = Signal()

    def __init__(self, woken: Callable[[], None], parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.woken, self.is_pending = woken, False
        self._signal.connect(self._on_signal, Qt.ConnectionType.QueuedConnection)

    def wake(self) -> None:
        if not self.is_pending:
            self.is_pending = True
            try:
                self._signal.emit()
            except RuntimeError:  # Qt has destroyed the widget, and nobody is left to tell
                return

    def _on_signal(self) -> None:
        self.is_pending = False
        self.woken()


def background_lane(
    owner: QObject, failed: Callable[[str], None], changed: Callable[[], None] = lambda: None
) -> Lane:
    """A lane that is cancelled with `owner`. `changed` follows each start and end of a job."""

    def deliver() -> None:
        mailbox.deliver()
        changed()

    mailbox = Mailbox(Waker(deliver, owner).wake)
    lane = Lane(mailbox, failed)
    owner.destroyed.connect(lane.cancel)
    return lane
