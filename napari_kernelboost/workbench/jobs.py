"""Background work whose results are handed back on the thread that owns the state."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from napari_kernelboost.progress import Cancelled

T = TypeVar("T")
_log = logging.getLogger(__name__)


class Mailbox:
    """Calls posted from any thread and run by the owner, whom `wake` tells to `deliver`."""

    def __init__(self, wake: Callable[[], None] = lambda: None) -> None:
        self.wake = wake
        self._calls: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def post(self, call: Callable[[], None]) -> None:
        self._calls.put(call)
        self.wake()

    def deliver(self, timeout: float = 0) -> None:
        """Run the calls that are waiting, after waiting up to `timeout` for the first."""
        while True:
            try:
                call = self._calls.get(timeout=timeout)
            except Empty:
                return
            timeout = 0
            call()


class Job:
    """What running work may ask and report. Its methods suit the estimators' callbacks."""

    def __init__(self, message: str = "") -> None:
        self.fraction, self.message = 0.0, message
        self._started = time.monotonic()
        self._cancel, self._stop = threading.Event(), threading.Event()

    def cancel(self) -> None:
        self._cancel.set()

    def stop(self) -> None:
        self._stop.set()

    def cancelled(self) -> bool:
        # Python waits for our threads at exit, so they give up once the main one has ended.
        return self._cancel.is_set() or not threading.main_thread().is_alive()

    def stopped(self) -> bool:
        return self._stop.is_set()

    def progress(self, fraction: float, message: str) -> None:
        self.fraction, self.message = fraction, message

    def check(self, after_seconds: float = 0) -> None:
        """Raise Cancelled if the job is cancelled now, or within `after_seconds`."""
        self._cancel.wait(after_seconds)
        if self.cancelled():
            raise Cancelled

    def begin(self) -> None:
        self.check()
        self._started = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @property
    def seconds_left(self) -> float | None:
        """An estimate, once there is enough to go by."""
        if self.fraction < 0.01 or self.elapsed < 2:
            return None
        return self.elapsed * (1 - self.fraction) / self.fraction


class Lane:
    """Runs jobs one after another. A cancelled job never reports, however far it got."""

    def __init__(self, mailbox: Mailbox, failed: Callable[[str], None]) -> None:
        self._mailbox, self._failed = mailbox, failed
        self._open: list[Job] = []  # touched by the owner alone
        self._waiting: deque[Callable[[], None]] = deque()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    @property
    def job(self) -> Job | None:
        """The oldest job that has yet to report."""
        return self._open[0] if self._open else None

    def start(
        self, work: Callable[[Job], T], done: Callable[[T], Any] | None = None, message: str = ""
    ) -> Job:
        """Queue `work`. The owner's thread then gets `done(result)` or `failed(message)`."""
        job = Job(message)
        self._open.append(job)
        with self._lock:
            self._waiting.append(partial(self._run, job, work, done))
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name="kernelboost-lane")
                self._thread.start()
        self._mailbox.wake()
        return job

    def cancel(self) -> None:
        for job in self._open:
            job.cancel()
        self._open.clear()

    def join(self) -> None:
        """Block until the thread has nothing left to run."""
        if thread := self._thread:
            thread.join()

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._thread = None
                    return
                run = self._waiting.popleft()
            run()

    def _run(self, job: Job, work: Callable[[Job], T], done: Callable[[T], Any] | None) -> None:
        report: Callable[[], Any] | None = None
        try:
            job.begin()
            result = work(job)
            report = partial(done, result) if done else None
        except Cancelled:
            pass
        except Exception as error:  # whatever it is, the owner must hear that the job ended
            report = partial(self._failed, describe(error))
        self._mailbox.post(partial(self._finish, job, report))

    def _finish(self, job: Job, report: Callable[[], Any] | None) -> None:
        if job in self._open:
            self._open.remove(job)
            if report:
                report()


def describe(error: Exception) -> str:
    """An error in words for the user. One that is our own fault is logged too."""
    if isinstance(error, ValueError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The computer ran out of memory. Close other images or programs and try again."
    _log.error("A background job failed", exc_info=error)
    return f"Something went wrong ({type(error).__name__}: {error}). Your strokes are untouched."
