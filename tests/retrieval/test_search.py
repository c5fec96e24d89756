import shutil

import numpy as np
import pytest

from benchmarks.planted import longer, mesh_of, subdivided, transformed
from pipeline.config import Settings
from pipeline.datasets.generated import randomly_posed
from pipeline.errors import UserError
from pipeline.geometry.types import Geometry
from pipeline.retrieval.collection import Collection
from pipeline.workflows.in_process import train_in_process
from tests.stock import part, stocked, write_shapes

NAMES = ["bolt", "flange", "crank", "cube"]


@pytest.fixture(scope="module")
def collection(trained_run, tmp_path_factory):
    shapes = {f"{name}+{more}.stl": longer(part(name), more / 100) for name in NAMES for more in (0, 3, 20)}
    shapes["m8.stl"] = transformed(part("bolt"), np.diag([8 / 6, 8 / 6, 1]))
    shapes["big.stl"] = transformed(part("crank"), 2 * np.eye(3))
    return Collection.open(stocked(trained_run, tmp_path_factory.mktemp("search"), shapes))


def ids(result):
    return [match.id for match in result.matches]


@pytest.mark.parametrize("rerank", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_the_copy_comes_first_then_the_longer_parts_in_order(collection, name, rerank):
    query = randomly_posed(transformed(part(name, 48), 0.37 * np.eye(3)), np.random.default_rng(1))
    (result,) = collection.search(query, rerank=rerank)
    assert [id for id in ids(result) if id.startswith(f"{name}+")] == [f"{name}+{n}.stl" for n in (0, 3, 20)]
    assert (ids(result)[0], result.verdict) == (f"{name}+0.stl", "resized")
    scores = [match.score for match in result.matches]
    assert len(scores) == 10
    assert scores == sorted(scores, reverse=True)


def test_a_remeshed_copy_of_a_trained_shape_finds_it(collection):
    rng, rows = np.random.default_rng(0), range(0, len(collection.run.dataset), 7)
    queries = [randomly_posed(subdivided(collection.surface(row), rng), rng) for row in rows]
    for row, result in zip(rows, collection.search(queries, 3)):
        assert row in [match.row for match in result.matches if match.close]


def test_size_can_be_required_in_any_unit(collection):
    assert {"m8.stl", "bolt+0.stl"} <= set(ids(collection.search(part("bolt"))[0]))
    in_inches = transformed(part("bolt"), np.eye(3) / 25.4)
    assert collection.search(in_inches, same_size=True)[0].matches == []
    (result,) = collection.search(in_inches, same_size=True, units="in")
    assert ids(result) == ["bolt+0.stl", "bolt+3.stl"]
    assert result.matches[0].scale == pytest.approx(1, abs=0.01)


def test_an_id_finds_the_others(collection):
    (result,) = collection.search("crank+0.stl", 1000)
    assert ids(result)[0] == "big.stl"
    assert result.matches[0].scale == pytest.approx(2, rel=0.01)
    assert len(result.matches) == len(collection) - 1


def test_reranking_moves_the_scores_of_far_matches(collection):
    plain, reranked = (collection.search(0, 30, rerank=rerank)[0].matches[-1] for rerank in (False, True))
    assert plain.score == pytest.approx(0.9 * plain.similarity)
    assert reranked.score != pytest.approx(0.9 * reranked.similarity)


def test_files_meshes_and_clouds_are_queries_alike(collection, tmp_path):
    file = write_shapes(tmp_path, {"query.ply": part("flange")}) / "query.ply"
    mesh = mesh_of(part("flange"))
    results = collection.search([file, mesh, np.array(mesh.sample(5000, seed=0))], 3)
    assert [result.query for result in results] == [str(file), "query 1", "query 2"]
    assert all(ids(result)[0].startswith("flange+") and result.close for result in results)


def test_sparse_clouds_are_found_too(trained_run, tmp_path):
    clouds = {f"{name}.npy": Geometry(np.array(mesh_of(part(name)).sample(400, seed=0))) for name in NAMES}
    clouds["line.npy"] = Geometry(np.outer([0.0, 1, 1, 3], [1, 1, 0]))
    collection = Collection.open(stocked(trained_run, tmp_path, clouds))
    queries = [part("crank"), np.array(mesh_of(part("flange")).sample(400, seed=1)), clouds["line.npy"]]
    for name, result in zip(("crank.npy", "flange.npy", "line.npy"), collection.search(queries, 3)):
        assert name in [match.id for match in result.matches if match.close]


@pytest.mark.parametrize("pose", ["aligned", "upright"])
def test_a_turned_copy_is_found_where_descriptors_follow_the_pose(parts_dataset, tmp_path, pose):
    settings = Settings(pose=pose, epochs=1, points=64)
    collection = Collection(train_in_process(parts_dataset.location.path, tmp_path / "run", settings))
    rng, rows = np.random.default_rng(0), range(0, len(collection), 19)
    results = collection.search([randomly_posed(collection.surface(row), rng) for row in rows], 3)
    assert all(row in [match.row for match in result.matches] for row, result in zip(rows, results))


def test_it_says_when_nothing_is_close(collection):
    turn = np.linspace(0, 18, 3000)
    (result,) = collection.search(Geometry(np.column_stack([np.cos(turn), np.sin(turn), turn / 5])))
    assert len(result.matches) == 10
    assert not result.close


@pytest.mark.parametrize("query", ["no/such.stl", 10**6, np.zeros((5, 2)), np.full((9, 3), np.nan), [None]])
def test_a_bad_query_is_a_users_error(collection, query):
    with pytest.raises(UserError):
        collection.search(query)


def test_part_of_an_id_or_a_folder_gets_a_hint(collection, tmp_path):
    with pytest.raises(UserError, match=r"Did you mean m8\.stl\?"):
        collection.search("m8.s")
    with pytest.raises(UserError, match="is a folder"):
        collection.search(tmp_path)


def test_a_moved_run_works_on_even_without_its_data_set(collection, tmp_path):
    run = shutil.copytree(collection.run.location.path, tmp_path / "moved")
    dataset = Collection.open(run).run.dataset
    assert dataset.location.path.startswith(str(run))
    dataset.location.delete_folder()
    gone = Collection.open(run)
    assert "no longer" in gone.geometry_store.trouble
    assert [match.verdict for match in gone.search(0)[0].matches] == ["none"] * 10
    with pytest.raises(UserError, match="size cannot be measured"):
        gone.search(0, same_size=True)
    assert ids(gone.search("crank+0.stl")[0])[0] == "big.stl"
