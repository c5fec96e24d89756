"""Small files of every format, written without the readers' help."""

import io
import json
import struct
import tarfile
import zipfile

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.formats.inspection import measure
from pipeline.formats.readers import read_bytes

SETTINGS = PrepareSettings(samples=64)
CORNERS = np.array([[x, y, z] for x in (0, 1) for y in (0, 2) for z in (0, 4)], float)
QUADS = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
TRIANGLES = [triangle for a, b, c, d in QUADS for triangle in ([a, b, c], [a, c, d])]


def read(name, data, settings=SETTINGS):
    return read_bytes(name, data.encode() if isinstance(data, str) else data, settings)


def assert_measures(geometry, extents=(1, 2, 4), area=28):
    found = measure(geometry, SETTINGS)
    np.testing.assert_allclose(found["extents"], extents, rtol=1e-5)
    np.testing.assert_allclose(found["area"] or 0, area, rtol=1e-5)


def volume(mesh):
    """Positive if the faces are wound outwards."""
    return np.linalg.det(mesh.vertices[mesh.faces]).sum() / 6


def _lines(prefix, rows):
    return "".join(prefix + " ".join(map(str, row)) + "\n" for row in rows)


def _counted(faces):
    return _lines("", ([len(face), *face] for face in faces))


def obj(vertices=CORNERS, faces=TRIANGLES):
    return (_lines("v ", vertices) + _lines("f ", (np.add(face, 1) for face in faces))).encode()


def off(vertices=CORNERS, faces=TRIANGLES):
    return f"OFF\n{len(vertices)} {len(faces)} 0\n{_lines('', vertices)}{_counted(faces)}".encode()


def _ply_header(form, vertices, faces):
    return (
        f"ply\nformat {form} 1.0\nelement vertex {len(vertices)}\n"
        + "".join(f"property double {axis}\n" for axis in "xyz")
        + f"element face {len(faces)}\nproperty list uchar int vertex_indices\n"
        + "property uchar red\nend_header\n"
    ).encode()


def text_ply(vertices=CORNERS, faces=TRIANGLES):
    body = _lines("", vertices) + _counted(faces).replace("\n", " 255\n")
    return _ply_header("ascii", vertices, faces) + body.encode()


def binary_ply(vertices=CORNERS, faces=TRIANGLES, order="<"):
    header = _ply_header(f"binary_{'little' if order == '<' else 'big'}_endian", vertices, faces)
    records = (struct.pack(f"{order}B{len(face)}iB", len(face), *face, 255) for face in faces)
    return header + np.asarray(vertices, f"{order}f8").tobytes() + b"".join(records)


def text_stl(vertices=CORNERS, faces=TRIANGLES):
    loops = (_lines("  vertex ", np.asarray(vertices)[face]) for face in faces)
    facets = "".join(f"facet normal 0 0 0\n outer loop\n{loop} endloop\nendfacet\n" for loop in loops)
    return f"solid part\n{facets}endsolid part\n".encode()


def binary_stl(vertices=CORNERS, faces=TRIANGLES):
    records = (struct.pack("<12x9f2x", *np.asarray(vertices)[face].ravel()) for face in faces)
    return struct.pack("<80xI", len(faces)) + b"".join(records)


def gltf_parts(vertices=CORNERS, faces=TRIANGLES, mode=4, **changes):
    points, indices = np.asarray(vertices, "<f4").tobytes(), np.asarray(faces, "<u4").tobytes()
    document = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1, "mode": mode}]}],
        "buffers": [{"byteLength": len(points + indices)}],
        "bufferViews": [
            {"buffer": 0, "byteLength": len(points)},
            {"buffer": 0, "byteOffset": len(points), "byteLength": len(indices)},
        ],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "count": len(vertices), "type": "VEC3"},
            {"bufferView": 1, "componentType": 5125, "count": len(indices) // 4, "type": "SCALAR"},
        ],
    }
    return document | changes, points + indices


def glb_of(document, buffer):
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    chunks = (
        struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(buffer), b"BIN") + buffer
    )
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def glb(vertices=CORNERS, faces=TRIANGLES, **changes):
    return glb_of(*gltf_parts(vertices, faces, **changes))


def gltf_files(name="part"):
    document, buffer = gltf_parts()
    document["buffers"][0]["uri"] = f"{name}.bin".replace(" ", "%20")
    return {f"{name}.gltf": json.dumps(document).encode(), f"{name}.bin": buffer}


def mesh_3mf(vertices=CORNERS, faces=TRIANGLES):
    points = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>' for x, y, z in vertices)
    triangles = "".join(f'<triangle v1="{a}" v2="{b}" v3="{c}" pid="1"/>' for a, b, c in faces)
    mesh = f"<mesh><vertices>{points}</vertices><triangles>{triangles}</triangles></mesh>"
    return f'<object id="1">{mesh}</object>'


def model_3mf(objects, items='<item objectid="1"/>', unit="millimeter"):
    return f'<model unit="{unit}"><resources>{objects}</resources><build>{items}</build></model>'


def threemf(vertices=CORNERS, faces=TRIANGLES):
    return zipped({"3D/3dmodel.model": model_3mf(mesh_3mf(vertices, faces))})


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def hdf5(**arrays):
    import h5py

    stream = io.BytesIO()
    with h5py.File(stream, "w") as file:
        file.update(arrays)
    return stream.getvalue()


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def tarred(members, mode="w:gz"):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return stream.getvalue()


def seven_zipped(members, **options):
    import py7zr

    stream = io.BytesIO()
    options.setdefault(
        "filters", None if "password" in options else [{"id": py7zr.FILTER_LZMA2, "preset": 0}]
    )
    with py7zr.SevenZipFile(stream, "w", **options) as archive:
        for name, content in members.items():
            archive.writestr(content, name)
    return stream.getvalue()


def part(number):
    """A box like no other number's."""
    return off(CORNERS * [1 + number / 7, 1, 1])


def write_tree(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder
