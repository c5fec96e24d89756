"""3MF as slicers save it: only the part counts, and what cannot be read is named."""

import numpy as np
import pytest

from pipeline.geometry.faults import UnreadableShape
from tests.files import CORNERS, TRIANGLES, assert_measures, mesh_3mf, model_3mf, read, zipped

OVER_THE_TOP = CORNERS * 5 + [-1, -1, 3]  # It covers the top quarter of the box.


def read_project(model, **settings):
    parts = {f"Metadata/{name}.config": f"<config>{text}</config>" for name, text in settings.items()}
    return read("a.3mf", zipped({"3D/3dmodel.model": model} | parts))


def prusa(kind, second=TRIANGLES):
    mesh = mesh_3mf(np.vstack([CORNERS, OVER_THE_TOP]), np.vstack([TRIANGLES, np.add(second, 8)]))
    volumes = '<volume firstid="0" lastid="11"/><volume firstid="12" lastid="23">'
    volumes += f'<metadata type="volume" key="volume_type" value="{kind}"/><slic3rpe:text/></volume>'
    return read_project(model_3mf(mesh), Slic3r_PE_model=f'<object id="1">{volumes}</object>')


def bambu(kind):
    """Both components are the same mesh, as after duplicating a part."""
    second = '<component objectid="1" transform="5 0 0 0 5 0 0 0 5 -1 -1 3"/>'
    group = f'<object id="2"><components><component objectid="1"/>{second}</components></object>'
    parts = f'<object id="2"><part id="1" subtype="normal_part"/><part id="1" subtype="{kind}"/></object>'
    return read_project(model_3mf(mesh_3mf() + group, '<item objectid="2"/>'), model_settings=parts)


def cura(setting, value="True"):
    facts = f'<metadatagroup><metadata name="cura:{setting}">{value}</metadata></metadatagroup>'
    second = mesh_3mf(OVER_THE_TOP).replace('id="1"', 'id="2"').replace("</object>", f"{facts}</object>")
    return read_project(model_3mf(mesh_3mf() + second, '<item objectid="1"/><item objectid="2"/>'))


@pytest.mark.parametrize(
    ("slicer", "kind"),
    [
        *((prusa, kind) for kind in ("ParameterModifier", "SupportBlocker", "SupportEnforcer")),
        *((bambu, kind) for kind in ("modifier_part", "support_blocker", "support_enforcer")),
        *((cura, kind) for kind in ("anti_overhang_mesh", "cutting_mesh", "infill_mesh", "support_mesh")),
    ],
)
def test_volumes_that_steer_printing_are_left_out(slicer, kind):
    assert_measures(slicer(kind))


def test_a_second_part_stays():
    for mesh in (prusa("ModelPart"), bambu("normal_part"), cura("infill_mesh", "False")):
        assert_measures(mesh, [5, 10, 23], 28 + 700)


def test_a_negative_volume_is_cut_away_or_the_file_refused():
    for mesh in (prusa("NegativeVolume"), bambu("negative_part")):
        assert_measures(mesh, [1, 2, 3], 22)
    with pytest.raises(UnreadableShape, match=r"negative volume .* holes"):
        prusa("NegativeVolume", TRIANGLES[1:])


def requiring(extension, resources=""):
    start = (
        f'<model xmlns:e="http://schemas.example/3dmanufacturing/{extension}/2017/02" requiredextensions="e"'
    )
    return read_project(model_3mf(resources + mesh_3mf()).replace("<model", start))


@pytest.mark.parametrize("extension", ["beamlattice", "booleanoperations", "securecontent"])
def test_a_required_extension_is_refused_by_name(extension):
    with pytest.raises(UnreadableShape, match=f"extension '{extension}'"):
        requiring(extension)


def test_slices_beside_the_mesh_are_passed_over():
    outline = '<e:vertices><e:vertex x="9" y="9"/></e:vertices>'
    assert_measures(requiring("slice", f'<e:slicestack id="5"><e:slice>{outline}</e:slice></e:slicestack>'))
