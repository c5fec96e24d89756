import numpy as np

from pipeline.clustering.whitening import unit_rows
from pipeline.retrieval.reranking import reranked


def test_a_member_of_the_querys_family_overtakes_a_nearer_stranger():
    def at(*degrees):
        return np.column_stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])

    family, strangers = at(*np.linspace(2, 30, 12)), at(-25, *np.linspace(-30, -45, 12))
    query, candidates = at(0)[0], unit_rows(np.vstack([family, strangers]))
    plain, smooth = candidates @ query, reranked(query, candidates)

    assert plain[:12].min() < plain[12:].max()
    assert smooth[:12].min() > smooth[12:].max()
