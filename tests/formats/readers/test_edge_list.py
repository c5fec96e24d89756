import pytest

from pipeline.config import PrepareSettings
from pipeline.formats.readers import read_bytes
from pipeline.geometry import graphs
from pipeline.geometry.faults import NotAShape, UnreadableShape

SETTINGS = PrepareSettings.load()
KITE = [[0, 1], [0, 2], [1, 2], [2, 3]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", b"0 1\n0 2\n1 2\n2 3\n"),
        ("both ways.txt", b"1 2\n2 1\n1 3\n3 1\n2 3\n3 3\n3 4\n3 4"),
        (
            "snap.txt",
            b"# Nodes: 4 Edges: 4\n# FromNodeId\tToNodeId\n10\t20\n10\t30\n20\t30\n30\t9000000000000\n",
        ),
        ("networkx.txt", b"0 1 {}\n0 2 {}\n1 2 {'a': 'x', 'b': 'y'}\n2 3 {}\n"),
        (
            "numpy.txt",
            b"0.000e+00 1.000e+00\n0.000e+00 2.000e+00\n1.000e+00 2.000e+00\n2.000e+00 3.000e+00\n",
        ),
        ("counts.txt", b"4 4\n0 1\n0 2\n1 2\n2 3\n"),
        ("windows.tsv", "0\t1\r\n0\t2\r\n\r\n1\t2\r\n2\t3\r\n".encode("utf-16")),
        ("excel.csv", b"\xef\xbb\xbfMy graph;\n;\nSource;Target\n0;1\n0;2\n1;2\n2;3\n;\n"),
        ("pandas.csv", b",from,to\n0,0,1\n1,0,2\n2,1,2\n3,2,3\n"),
        ("gephi.csv", b'Source,Target,Type\n"Lee, A",B\xe9a,U\n"Lee, A",C d,U\nB\xe9a,C d,U\nC d,E,U\n'),
        ("names.edges", b"% people\nann bob\nann  cy\n bob\tcy\ncy dee # met once\n"),
        ("mixed.edges", b"hub 1\nhub 2\n1 2\n2 3\n"),
        ("header.edgelist", b"a,b\n0,1\n0,2\n1,2\n2,3\n"),
    ],
)
def test_an_edge_list_reads_the_same_however_it_was_saved(name, text):
    graph = read_bytes(name, text, SETTINGS).graph

    assert (len(graph), graph.edges.tolist(), graph.edge_table.shape) == (4, KITE, (4, 1))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.edges", b"2 1 2\n0 1 0.5\n"),
        ("a.edges", b"1 2 {'weight': 2, 'colour': 'red'}\n0 1 {'weight': 0.5}\n"),
        ("a.txt", b"source target weight\n" + b"0 1 0.5\n1 2 2\n" * 3),
        ("a.csv", b"weight;source;target\n0,5;0;1\n2;1;2\n"),
    ],
)
def test_weights_stay_with_their_edges(name, text):
    assert read_bytes(name, text, SETTINGS).graph.edge_table[:, 1].tolist() == [0.5, 2]


@pytest.mark.parametrize(
    "text", [b"id,label\n1,0\n2,1\n3,0\n", b"a.stl,nut\nb.stl,bolt\n", b"0.5 1.5\n2.5 1\n", b"1\n2\n3\n", b""]
)
def test_other_tables_are_no_graphs(text):
    with pytest.raises(NotAShape):
        read_bytes("a.csv", text, SETTINGS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"0 1\n1 2\n2 3\n3 4\n5", "'5' does not name two nodes"),
        (b"# nothing\n", "no edges"),
        (b"0 1 0.5\n1 2 heavy\n", "'heavy' stands where a weight"),
        (b"0 1\n1 2\n2 3\n3 4\n\0\0\0\1\2 \3\n", "not text"),
        (b"0 1\n" * 11, "over the limit"),
    ],
)
def test_a_bad_edge_list_is_refused_with_its_cause(text, cause, monkeypatch):
    monkeypatch.setattr(graphs, "MOST_EDGES", 10)
    with pytest.raises(UnreadableShape, match=cause):
        read_bytes("a.edges", text, SETTINGS)
