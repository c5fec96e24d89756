import shutil

import numpy as np

from pipeline.retrieval import adding
from pipeline.runs.run import Run
from pipeline.workflows import changing as on_ray
from tests.stock import part, write_shapes


def test_a_large_batch_goes_through_ray_to_the_same_result(trained_run, ray_up, tmp_path, monkeypatch):
    source = write_shapes(tmp_path / "new", {f"{name}.stl": part(name) for name in ("bolt", "crank", "cube")})
    here, there = (shutil.copytree(trained_run, tmp_path / name) for name in ("here", "there"))
    adding.add(here, source)
    monkeypatch.setattr(on_ray, "MANY_SHAPES", 2)
    monkeypatch.setattr(on_ray, "SHAPES_PER_TASK", 2)
    seen = []
    with on_ray.labour_for(there, source, lambda *progress: seen.append(progress)) as labour:
        adding.add(there, source, {}, labour)
    assert ("Describing", 3, 3) in seen
    assert Run.open(there).table.equals(Run.open(here).table)
    np.testing.assert_allclose(Run.open(there).descriptors, Run.open(here).descriptors, atol=1e-5)
