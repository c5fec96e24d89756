import pytest

from pipeline.retrieval.ordering import in_order
from pipeline.retrieval.verdicts import Finding


@pytest.mark.parametrize(
    ("nearest", "favourite", "overtakes"),
    [
        (Finding("similar", 0.01, 1), Finding("similar", 0.02, 1), True),
        (Finding("similar", 0.01, 1), Finding("similar", 0.05, 1), False),
        (Finding("similar", 0.01, 1), Finding("similar", 0.011, 4), False),
        (Finding("similar", 0.001, 1), Finding("similar", 0.005, 1), False),
        (Finding("resized", 0.003, 4), Finding("similar", 0.005, 1), False),
    ],
)
def test_the_descriptors_choice_comes_first_unless_geometry_or_size_overrules_it(
    nearest, favourite, overtakes
):
    ordered = in_order({0: nearest, 1: favourite}, {0: 0.98, 1: 0.99})
    assert list(ordered) == ([1, 0] if overtakes else [0, 1])
    assert (ordered[0], ordered[1]) == (nearest, favourite)


def test_a_coarse_copy_comes_before_a_nearer_part_and_scores_no_less():
    ordered = in_order({0: Finding("similar", 0.001, 1), 1: Finding("copy", 0.002, 1)}, {0: 1, 1: 0.99})
    assert [(row, found.rms_distance) for row, found in ordered.items()] == [(1, 0.001), (0, 0.001)]
