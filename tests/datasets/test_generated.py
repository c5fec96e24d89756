import numpy as np
import pytest
import trimesh

from pipeline.datasets.generated import FAMILIES, make_part, write_catalogue
from pipeline.errors import UserError


@pytest.mark.parametrize("family", FAMILIES)
def test_parts_are_single_watertight_solids(family):
    rng = np.random.default_rng(0)
    for _ in range(20):
        part = make_part(family, rng)
        mesh = trimesh.Trimesh(part.vertices, part.faces, process=False)
        assert mesh.is_volume
        assert mesh.body_count == 1


def test_an_unknown_family_lists_the_known_ones():
    with pytest.raises(UserError, match="bolt"):
        make_part("sprocket", np.random.default_rng(0))


def test_the_catalogue_repeats_and_holds_posed_copies(tmp_path):
    def files(name, seed):
        write_catalogue(tmp_path / name, 50, seed)
        return {f"{file.parent.name}/{file.name}": file.read_bytes() for file in tmp_path.glob(f"{name}/*/*")}

    first = files("first", 0)
    assert len(first) == 50
    assert first == files("again", 0)
    assert first != files("other", 1)
    (name,) = (name for name in first if "-copy" in name)
    copy, original = (trimesh.load_mesh(tmp_path / "first" / n) for n in (name, name.replace("-copy", "")))
    assert copy.volume == pytest.approx(original.volume, rel=1e-4)
    assert not np.allclose(copy.extents, original.extents, rtol=0.01)
