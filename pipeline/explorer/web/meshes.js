// A scene's arrays, which the server sends in base64.

export function decoded(data) {
  if (data instanceof Uint8Array) return data;
  const text = atob(data ?? "");
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

// Puts two scenes into one. A mesh and a cloud together are both drawn as points.
export function overlaid(first, second) {
  const offset = decoded(first.vertices).length / 12;
  const joined = (name, isIndices = false) => {
    const [start, end] = [decoded(first[name]), decoded(second[name])];
    const bytes = new Uint8Array(start.length + end.length);
    bytes.set(start);
    bytes.set(end, start.length);
    const indices = isIndices ? new Uint32Array(bytes.buffer, start.length) : [];
    for (let i = 0; i < indices.length; i++) indices[i] += offset;
    return bytes;
  };
  const faces = first.faces && second.faces ? joined("faces", true) : null;
  return {
    vertices: joined("vertices"),
    colours: joined("colours"),
    worst: joined("worst"),
    edges: joined("edges", true),
    faces,
    hiddenEdges: true, // One part may lie wholly inside the other.
  };
}

// The nearest face that covers (x, y) once the scene is turned by `matrix`, and the point on it.
export function nearestHit(scene, matrix, x, y) {
  const vertices = new Float32Array(decoded(scene.vertices).buffer);
  const faces = new Uint32Array(decoded(scene.faces).buffer);
  const seen = vertices.map((_, i) => {
    const [start, axis] = [i - (i % 3), i % 3];
    return matrix[axis] * vertices[start] + matrix[axis + 3] * vertices[start + 1] + matrix[axis + 6] * vertices[start + 2];
  });
  const side = (a, b) => (seen[a] - x) * (seen[b + 1] - y) - (seen[b] - x) * (seen[a + 1] - y);
  let [hit, nearest] = [null, -Infinity];
  for (let i = 0; i < faces.length; i += 3) {
    const [a, b, c] = [3 * faces[i], 3 * faces[i + 1], 3 * faces[i + 2]];
    const [u, v, w] = [side(b, c), side(c, a), side(a, b)];
    const area = u + v + w;
    if (!area || u * area < 0 || v * area < 0 || w * area < 0) continue;
    const at = (values, axis) => (u * values[a + axis] + v * values[b + axis] + w * values[c + axis]) / area;
    if (at(seen, 2) <= nearest) continue;
    nearest = at(seen, 2);
    hit = { point: [0, 1, 2].map((axis) => at(vertices, axis)), face: i / 3 };
  }
  return hit;
}
