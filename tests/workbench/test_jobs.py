import threading

import pytest

from napari_kernelboost.workbench.jobs import Job, Lane, Mailbox


@pytest.fixture
def lane():
    mailbox, failures = Mailbox(), []
    lane = Lane(mailbox, failures.append)
    lane.failures, lane.finish = failures, lambda: (lane.join(), mailbox.deliver())
    return lane


def test_results_arrive_in_order_on_the_owners_thread(lane):
    arrived = []
    for number in range(5):
        lane.start(lambda job, n=number: n, lambda n: arrived.append((n, threading.get_ident())))
    lane.finish()
    assert arrived == [(number, threading.get_ident()) for number in range(5)]
    assert lane.job is None


def test_a_job_that_is_cancelled_after_it_has_finished_never_reports(lane):
    arrived = []
    lane.start(lambda job: "late", arrived.append)
    lane.join()
    lane.cancel()
    lane.start(lambda job: "new", arrived.append)
    lane.finish()
    assert arrived == ["new"]


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (ValueError("no strokes"), "no strokes"),
        (RuntimeError("odd"), "odd"),
        (MemoryError(), "memory"),
    ],
)
def test_any_error_ends_the_job_with_a_message(lane, error, words):
    def fail(job):
        raise error

    lane.start(fail)
    lane.finish()
    assert words in lane.failures[0]
    assert lane.job is None


def test_time_left_follows_from_the_fraction_done(monkeypatch):
    job = Job()
    job.progress(0.25, "Growing trees")
    assert job.seconds_left is None
    monkeypatch.setattr(Job, "elapsed", 10)
    assert job.seconds_left == 30
