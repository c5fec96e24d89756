import shutil

import pytest
import trimesh

import pipeline
from benchmarks.planted import mesh_of, mirrored
from tests import machined
from tests.files import CORNERS
from tests.machined import bracket, joined, screw, shifted
from tests.step_files import Step


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A folder of parts, and of assemblies that use them."""
    folder = tmp_path_factory.mktemp("shop")
    shapes = {
        "screw.stl": screw(),
        "bracket.stl": bracket(),
        "pipe.stl": machined.flanged_pipe(),
        "other pipe.stl": machined.flanged_pipe(circle=25),
        "block.stl": machined.flanged_block(48),
        "mount.stl": joined(bracket(), shifted(screw(n=32), -15, 6, 2.6), shifted(screw(n=32), 9, 0, 50)),
        "long mount.stl": joined(mirrored(bracket()), shifted(screw(20.4), 15, 6, 2.6)),
    }
    for name, shape in shapes.items():
        mesh_of(shape).export(folder / name)
    scene = trimesh.Scene()
    scene.geometry["screw"] = mesh_of(screw())
    for place in range(200):
        pose = trimesh.transformations.translation_matrix([15 * (place % 20), 15 * (place // 20), 0])
        scene.graph.update(f"=M6 <{place}>", matrix=pose, geometry="screw")
    scene.apply_scale(1e-3).export(folder / "tray.glb")
    step = Step()
    key = step.part("key", step.box(CORNERS * 3))
    step.assembly(
        "gearbox", (key, (0, 0, 0)), (key, (40, 0, 0)), (step.part("lid", step.box(CORNERS * 7)), (0, 50, 0))
    )
    (folder / "gearbox.step").write_bytes(bytes(step))
    return folder


@pytest.fixture(scope="session")
def shop_run(trained_run, shop, tmp_path_factory):
    run = shutil.copytree(trained_run, tmp_path_factory.mktemp("shop run") / "run")
    pipeline.add(run, shop)
    return run


@pytest.fixture(scope="session")
def collection(shop_run):
    return pipeline.open_run(shop_run)
