from types import SimpleNamespace

from pipeline.cli.meter import Meter


def test_a_log_gets_a_line_now_and_then_with_the_time_left(monkeypatch, capfd):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("pipeline.cli.meter.time", clock)
    with Meter("Listing") as meter:
        for seconds, done in (1, 0), (10, 10), (14, 30), (20, 60), (21, 65):
            clock.monotonic = lambda seconds=seconds: seconds
            meter.count("Reading", done, 1060)
    assert capfd.readouterr() == ("", "Reading: 60 of 1,060, 0:03:20 left\n")
