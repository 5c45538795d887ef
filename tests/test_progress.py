from napari_kernelboost.progress import Monitor


def test_parts_add_up_to_the_whole():
    reports = []
    monitor = Monitor(lambda *report: reports.append(report), message="whole")
    monitor.part(0.5, "first").part(0.5).advance(1)
    monitor.part(0.5).advance(0.5)
    monitor.advance(0.75)
    assert reports == [(0.25, "first"), (0.5, "whole"), (1.0, "whole")]


def test_a_part_takes_another_jobs_fractions_and_never_goes_back():
    reports = []
    whole = Monitor(lambda fraction, _: reports.append(fraction))
    for part in (whole.part(0.5), whole.part(0.5)):
        for fraction in (0.5, 0.25, 1):
            part.reach(fraction)
    assert reports == [0.25, 0.25, 0.5, 0.75, 0.75, 1]
