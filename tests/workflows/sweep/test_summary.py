import pytest

from pipeline.workflows.sweep.grid import trials_of
from pipeline.workflows.sweep.plot import plot
from pipeline.workflows.sweep.summary import CRITERION, Row, Summary


def summary_of(criteria, seeds="0,1"):
    """In the grid's order. The labelled score prefers the opposite."""
    runs = [
        {
            "seconds": {"train": 3.0, "describe": 1.0},
            "scores": {
                CRITERION: {"trained": x, "untrained": 0.1},
                "map": {"trained": 1 - x, "untrained": 0.2},
            },
        }
        for x in criteria
    ]
    return Summary.of(list(zip(trials_of(None, ["clusters=10,20", f"seed={seeds}"]), runs, strict=True)))


def test_seeds_are_pooled_and_labels_have_no_say():
    summary = summary_of([0.50, 0.80, 0.52, 0.84])
    assert "clusters=20" in summary.recommendation and "noise" not in summary.recommendation
    worse, better = summary.for_computing()
    assert (better["clusters"], better["runs"], better["recommended"], worse["recommended"]) == (
        "20",
        2,
        True,
        False,
    )
    assert (better[CRITERION], better[f"{CRITERION}_std"]) == pytest.approx((0.82, 0.02 * 2**0.5))
    assert "| clusters=20 | 2 | 82.0 ± 2.8 | 18.0 ± 2.8 | 4 |" in summary.markdown().replace("&emsp;", "")


def test_a_lead_that_may_be_chance_is_said_to_be():
    assert "within the noise" in summary_of([0.50, 0.60, 0.60, 0.52]).recommendation
    assert "One seed" in summary_of([0.5, 0.9], seeds="0").recommendation


def test_runs_with_too_few_shapes_to_score_get_a_plot_and_no_recommendation():
    trials = trials_of(None, ["recipe=correspondence", "points=64,128"])
    summary = Summary.of([(trial, {"seconds": {"train": 3.0}, "scores": {}}) for trial in trials])

    assert "none is recommended" in summary.recommendation
    assert not any(record["recommended"] for record in summary.for_computing())
    assert plot(summary).startswith(b"\x89PNG")


def test_a_run_without_an_untrained_score_has_no_say_in_that_mean():
    runs = summary_of([0.5] * 4).rows[0].runs
    del runs[0]["scores"]["map"]["untrained"]
    for some, expected in ((runs, 0.2), (runs[:1], None)):
        summary = Summary([Row({}, some)])
        assert summary.for_computing()[0]["untrained_map"] == expected
        assert plot(summary).startswith(b"\x89PNG")
