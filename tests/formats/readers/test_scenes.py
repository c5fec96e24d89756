"""glTF and 3MF: transforms, instances and units."""

import base64
import json

import DracoPy
import numpy as np
import pytest

from pipeline.formats.readers import UnreadableShape, read_file
from tests import files
from tests.files import CORNERS, SETTINGS, TRIANGLES, assert_measures, read


def test_gltf_transforms_nest_and_a_mesh_may_be_placed_twice():
    quarter_turn = [0, 0, 0.5**0.5, 0.5**0.5]
    shifted = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 10, 1]
    nodes = [
        {"rotation": quarter_turn, "children": [1, 2]},
        {"scale": [-2, 2, 2], "mesh": 0},
        {"matrix": shifted, "mesh": 0},
        {"translation": [99, 0, 0], "mesh": 0},  # in no scene
    ]
    mesh = read("a.glb", files.glb(nodes=nodes))
    assert_measures(mesh, [4, 3, 14], 112 + 28)
    np.testing.assert_allclose(mesh.vertices.min(axis=0), [-4, -2, 0], atol=1e-9)
    assert mesh.unit_mm == 1000
    assert files.volume(mesh) == pytest.approx(64 + 8)  # The mirrored box is not inside out.


def test_gltf_gpu_instances():
    node = {"mesh": 0, "extensions": {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 2}}}}
    document, buffer = files.gltf_parts(nodes=[node], extensionsRequired=["EXT_mesh_gpu_instancing"])
    document["bufferViews"].append(
        {"buffer": 0, "byteOffset": len(buffer), "byteLength": 32, "byteStride": 16}
    )
    document["accessors"].append({"bufferView": 2, "componentType": 5126, "count": 2, "type": "VEC3"})
    data = files.glb_of(document, buffer + np.array([0, 0, 0, 9, 3, 0, 0, 9], "<f4").tobytes())
    assert_measures(read("a.glb", data), [4, 2, 4], 56)


@pytest.mark.parametrize(("mode", "order"), [(5, [0, 1, 2, 3]), (6, [0, 1, 3, 2])])
def test_gltf_strips_and_fans(mode, order):
    assert_measures(read("a.glb", files.glb(CORNERS, order, mode=mode)), [0, 2, 4], 8)


def test_gltf_quantised_positions_and_sparse_changes():
    document, _ = files.gltf_parts()
    tall = np.flatnonzero(CORNERS[:, 2]).astype("<u4")
    arrays = [CORNERS.astype("u1") * 51, np.array(TRIANGLES, "<u4"), tall, CORNERS[tall].astype("u1") * 51]
    arrays[3][:, 2] = 255
    starts = np.cumsum([0, *(array.nbytes for array in arrays)]).tolist()
    document["bufferViews"] = [
        {"buffer": 0, "byteOffset": start, "byteLength": array.nbytes} for start, array in zip(starts, arrays)
    ]
    sparse = {"count": 4, "indices": {"bufferView": 2, "componentType": 5125}, "values": {"bufferView": 3}}
    document["accessors"][0] |= {"componentType": 5121, "normalized": True, "sparse": sparse}
    data = files.glb_of(document, b"".join(array.tobytes() for array in arrays))
    assert_measures(read("a.glb", data), [0.2, 0.4, 1], 1.36)


def test_gltf_draco():
    packed = DracoPy.encode(CORNERS, np.array(TRIANGLES), quantization_bits=24)
    document, _ = files.gltf_parts(bufferViews=[{"buffer": 0, "byteLength": len(packed)}])
    document["meshes"][0]["primitives"][0]["extensions"] = {"KHR_draco_mesh_compression": {"bufferView": 0}}
    assert_measures(read("a.glb", files.glb_of(document, packed)))


def test_gltf_buffers_come_from_the_file_or_its_folder_and_nowhere_else(tmp_path):
    folder = files.write_tree(tmp_path / "in", files.gltf_files("a part"))
    assert_measures(read_file(folder / "a part.gltf", SETTINGS))
    document, buffer = files.gltf_parts()
    (tmp_path / "outside.bin").write_bytes(buffer)

    def read_with(uri):
        document["buffers"][0]["uri"] = uri
        (folder / "b.gltf").write_text(json.dumps(document), "utf-8-sig")
        return read_file(folder / "b.gltf", SETTINGS)

    assert_measures(read_with("data:application/octet-stream;base64," + base64.b64encode(buffer).decode()))
    for uri, cause in {
        "../outside.bin": "outside its",
        str(tmp_path / "outside.bin"): "outside its",
        "c.bin": "missing",
    }.items():
        with pytest.raises(UnreadableShape, match=cause):
            read_with(uri)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"nodes": [{"mesh": 0, "children": [0]}]}, "contains itself"),
        ({"nodes": [{"children": [n + 1, n + 1]} for n in range(60)] + [{"mesh": 0}]}, "max_faces"),
        ({"extensionsRequired": ["EXT_meshopt_compression"]}, "EXT_meshopt_compression"),
        ({"nodes": [{}]}, "no triangles"),
    ],
)
def test_gltf_refusals(changes, cause):
    with pytest.raises(UnreadableShape, match=cause):
        read("a.glb", files.glb(**changes))


def test_3mf_components_in_another_part_placed_twice_in_inches():
    assembly = (
        '<object id="1"><components><!-- <vertices> -->'
        '<component p:path="/3D/Objects/Box.model" objectid="1" transform="0 1 0 -1 0 0 0 0 1 0 0 0"/>'
        "</components></object>"
    )
    items = '<item objectid="1"/><item objectid="1" transform="1 0 0 0 1 0 0 0 1 0 0 6"/>'
    relation = '<Relationship Target="/3D/plate.model" Type="http://schemas.microsoft.com/x/3dmodel"/>'
    package = {
        "_rels/.rels": f"<Relationships>{relation}</Relationships>",
        "3D/plate.model": files.model_3mf(assembly, items, "inch"),
        "3D/Objects/Box.model": files.model_3mf(files.mesh_3mf().replace(' y="', '\r\n\ty = "'), ""),
    }
    mesh = read("a.3mf", files.zipped(package))
    assert_measures(mesh, [2, 1, 10], 56)
    assert (mesh.unit_mm, mesh.vertices[:, 0].min()) == (25.4, -2)


def test_3mf_supports_are_no_part_of_the_shape():
    support = files.mesh_3mf(CORNERS + 9).replace('id="1"', 'id="2" type="support"')
    model = files.model_3mf(files.mesh_3mf() + support, '<item objectid="1"/><item objectid="2"/>')
    assert_measures(read("a.3mf", files.zipped({"3D/3dmodel.model": model})))


@pytest.mark.parametrize(
    ("start", "cause"),
    [('<!DOCTYPE model [<!ENTITY a "b">]>', "DOCTYPE"), (" " * (20 << 20), "max_expansion")],
    ids=["entity", "bomb"],
)
def test_3mf_refusals(start, cause):
    with pytest.raises(UnreadableShape, match=cause):
        read("a.3mf", files.zipped({"3D/3dmodel.model": start + files.model_3mf(files.mesh_3mf())}))


@pytest.mark.parametrize(("lifted", "extents"), [(0, (1, 2, 4)), (300, (1, 2, 7))])
def test_a_skinned_mesh_is_placed_by_its_joints_alone(lifted, extents):
    armature = {"scale": [0.01] * 3, "children": [1, 2, 3]}
    nodes = [armature, {"mesh": 0, "skin": 0, "scale": [7] * 3}, {}, {"translation": [0, 0, lifted]}]
    document, buffer = files.gltf_parts(nodes=nodes, skins=[{"joints": [2, 3], "inverseBindMatrices": 4}])
    is_top = CORNERS[:, 2:] > 0
    for values, code, kind in (
        (np.tile(np.uint8([0, 1, 0, 0]), (8, 1)), 5121, "VEC4"),
        (np.where(is_top, [0, 1, 0, 0], [1, 0, 0, 0]).astype("<f4"), 5126, "VEC4"),
        (np.array([np.diag([100, 100, 100, 1])] * 2, "<f4"), 5126, "MAT4"),
    ):
        view = len(document["bufferViews"])
        document["bufferViews"].append({"buffer": 0, "byteOffset": len(buffer), "byteLength": values.nbytes})
        document["accessors"].append(
            {"bufferView": view, "componentType": code, "count": len(values), "type": kind}
        )
        buffer += values.tobytes()
    document["meshes"][0]["primitives"][0]["attributes"] |= {"JOINTS_0": 2, "WEIGHTS_0": 3}
    assert_measures(read("a.glb", files.glb_of(document, buffer)), extents, 4 + 6 * extents[2])
