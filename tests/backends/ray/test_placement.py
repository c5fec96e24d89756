import pytest

from pipeline.backends.ray.placement import Placement
from pipeline.config import RuntimeSettings
from pipeline.errors import UserError

GB = 2**30
HEAD = {"memory": 8 * GB}
LAPTOP = [{"CPU": 8, "memory": 20 * GB}]
CARDS = [HEAD, {"CPU": 32, "memory": 64 * GB}, *[{"CPU": 12, "GPU": 2, "memory": 64 * GB}] * 2]


@pytest.mark.parametrize(
    ("settings", "nodes", "expected"),
    [
        ({}, LAPTOP, Placement(1, 8, False)),
        ({"workers": 3}, LAPTOP, Placement(3, 2, False)),
        ({"threads": 2}, LAPTOP, Placement(1, 2, False)),
        ({}, CARDS, Placement(4, 4, True)),
        ({"device": "cpu", "workers": 4}, CARDS, Placement(4, 12, False)),
    ],
)
def test_workers_share_what_there_is(settings, nodes, expected):
    assert Placement.of(RuntimeSettings(**settings), nodes) == expected


@pytest.mark.parametrize(
    ("settings", "nodes", "cause"),
    [
        ({"workers": 9}, LAPTOP, "8 fit"),
        ({"workers": 5}, CARDS, "4 fit"),
        ({"threads": 9}, LAPTOP, "0 fit"),
        ({}, [HEAD], "0 fit"),
        ({"device": "cuda"}, LAPTOP, "no GPU"),
    ],
)
def test_what_cannot_be_placed_is_refused(settings, nodes, cause):
    with pytest.raises(UserError, match=cause):
        Placement.of(RuntimeSettings(**settings), nodes)


def test_after_a_loss_fewer_workers_will_do():
    assert Placement.of(RuntimeSettings(workers=4), CARDS[:-1], shrink=True).workers == 2


@pytest.mark.parametrize(
    ("nodes", "runs", "expected", "at_once"),
    [
        (LAPTOP, 18, Placement(1, 1, False), 8),
        (LAPTOP, 2, Placement(1, 4, False), 2),
        ([{"CPU": 8, "memory": 3 * GB}], 18, Placement(1, 4, False), 2),
        (CARDS, 18, Placement(1, 4, True), 4),
        (CARDS, 2, Placement(2, 4, True), 2),
    ],
)
def test_a_sweep_fills_the_cluster_as_far_as_memory_allows(nodes, runs, expected, at_once):
    placement = Placement.of(RuntimeSettings(), nodes, runs=runs)
    assert (placement, placement.at_once(nodes)) == (expected, at_once)
