"""Graphs, from their files to everything that a run is used for."""

from types import SimpleNamespace

import numpy as np
import pytest

from pipeline.config import Settings
from pipeline.datasets.building import build_dataset
from pipeline.datasets.dataset import Dataset
from pipeline.describer import Describer
from pipeline.errors import UserError
from pipeline.evaluation.folds import cross_validated
from pipeline.explorer.browsing import Browser
from pipeline.explorer.subjects import Dropped, Stored
from pipeline.explorer.uploads import Uploads
from pipeline.retrieval.adding import add
from pipeline.retrieval.collection import Collection
from pipeline.storage import Location
from pipeline.tasks.given import begun_with
from pipeline.tasks.run_spec import RunSpec
from pipeline.workflows.in_process import train_in_process
from tests.files import write_tree
from tests.graph_files import lines, renumbered, ring, tree

QUICK = {"samples": 64, "epochs": 2, "batch": 8}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    files = {f"rings/{size}.txt": lines(ring(size)) for size in range(10, 22)}
    files |= {f"trees/{size}.edges": lines(tree(size, size)) for size in range(10, 22)}
    files["trees/copy.csv"] = lines(renumbered(tree(20, 20)), ",")
    folder = tmp_path_factory.mktemp("graphs")
    return build_dataset(write_tree(folder / "source", files), folder / "set", Settings(**QUICK)).dataset


@pytest.fixture(scope="module")
def run(dataset):
    return train_in_process(dataset, dataset.parent / "run", Settings(**QUICK))


def test_graphs_choose_their_encoder_and_are_scored_by_cross_validation(run):
    assert (run.model.settings.encoder, run.model.settings.domain) == ("monet", "graph")
    assert run.metrics["scores"]["svm_folds"]["trained"] > 0.9
    assert begun_with(run.location, Settings(**QUICK)) == begun_with(
        run.location, Settings(**QUICK, encoder="monet")
    )


def test_the_other_recipe_follows_a_number_of_clusters_that_changes(dataset, tmp_path):
    settings = Settings(**QUICK, recipe="deepcluster", clusterer="pic", pooling="max")
    metrics = train_in_process(dataset, tmp_path, settings).metrics

    assert all(2 <= epoch["clusters"] <= 6 for epoch in metrics["epochs"])
    assert metrics["settings"]["clusters"] is None
    assert metrics["groups"] >= 2


def test_search_and_duplicates_find_the_same_graph_under_other_numbers(run, tmp_path):
    collection, query = (
        Collection(run),
        write_tree(tmp_path, {"q.txt": lines(renumbered(tree(15, 15)))}) / "q.txt",
    )
    by_file, by_id = collection.search([query, "trees/20.edges"], 3)

    assert [(match.id, match.score) for match in by_file.matches if match.close] == [("trees/15.edges", 1)]
    assert (by_id.matches[0].id, by_id.matches[0].close) == ("trees/copy.csv", True)
    assert [(pair.a, pair.b) for pair in collection.find_duplicates()] == [
        ("trees/20.edges", "trees/copy.csv")
    ]
    assert {match.scale for match in collection.search([query], same_size=True)[0].matches} <= {
        14 / 15,
        1,
        16 / 15,
    }
    assert Describer(run.model).describe_points(query).descriptors.shape == (15, 128)


def test_an_array_of_edges_is_a_graph_in_python_and_to_mlflow(run):
    from pipeline.backends.mlflow.entry import DescriptorModel

    stored, served = run.descriptors[run.table["id"].to_pylist().index("trees/15.edges")], DescriptorModel()
    served.load_context(SimpleNamespace(artifacts={"model": (run.location / "model").path}))
    edges = 10 * np.array(tree(15, 15)) + 3

    np.testing.assert_allclose(served.predict(None, [edges.tolist(), ring(9)])[0], stored, atol=1e-4)
    assert Collection(run).search(edges, 1)[0].matches[0].close


def test_the_explorer_draws_a_graph_and_takes_one_as_a_query(run):
    browser = Browser(Collection(run))
    upload = Uploads().read("q.edges", lines(ring(12)), run.preprocessing, run.model.operators)
    dropped, stored = Dropped(browser, upload), Stored(browser, 0)

    assert dropped.similar(1, False, [])["matches"][0]["id"] == "rings/12.txt"
    assert [scene["links"] for scene in dropped.comparison(stored, None, None)["scenes"]] == [12, 10]
    assert 0 < stored.critical_points()["count"] <= stored.scene()["elements"] == 10


def test_graphs_are_added_and_3d_shapes_refused(run, dataset, tmp_path):
    cloud = write_tree(tmp_path / "clouds", {"a.xyz": lines(np.random.default_rng(0).random((9, 3)))})
    with pytest.raises(UserError, match="trained on graphs"):
        add(run.location, cloud)
    with pytest.raises(UserError, match="trained on graphs"):
        Collection(run).search(cloud / "a.xyz")
    with pytest.raises(UserError, match="encoder=pointnet cannot read graphs"):
        RunSpec.of(Location.of(tmp_path), Dataset.open(dataset), Settings(encoder="pointnet"))
    add(run.location, write_tree(tmp_path / "more", {"new.edges": lines(ring(30))}))

    assert Collection.open(run.location).search("new.edges")[0].matches[0].id.startswith("rings/")


def test_cross_validation_is_at_chance_on_copies_with_random_labels():
    random = np.random.default_rng(0)
    descriptors = np.eye(8, dtype=np.float32)[random.integers(8, size=600)]

    assert cross_validated(descriptors, random.integers(2, size=600))["svm_folds"] == pytest.approx(
        0.5, abs=0.07
    )
    assert cross_validated(descriptors[:12], np.arange(12) % 2) == {}
