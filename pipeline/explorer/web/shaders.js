// One WebGL program draws a scene's faces, edges and points.

export const FACES = 0;
export const FLAT = 1;
export const BALLS = 2;
export const GHOST = 3; // Faces as far as they are coloured, for showing through others.

const VERTEX = `#version 300 es
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 paint;
uniform mat3 turn;
uniform vec2 scale;
uniform float pointSize, lift;
out vec3 seen, tint;
void main() {
  tint = paint;
  seen = turn * position;
  gl_Position = vec4(seen.xy * scale, -0.25 * (seen.z + lift), 1);
  gl_PointSize = pointSize;
}`;

const FRAGMENT = `#version 300 es
precision highp float;
uniform int style;
uniform float opacity;
in vec3 seen, tint;
out vec4 pixel;
void main() {
  vec3 normal = normalize(cross(dFdx(seen), dFdy(seen)));
  float depth = 0.0;
  if (style == ${BALLS}) {
    vec2 offset = (2.0 * gl_PointCoord - 1.0) * vec2(1, -1);
    if (dot(offset, offset) > 1.0) discard;
    normal = vec3(offset, sqrt(1.0 - dot(offset, offset)));
    depth = 0.12 * seen.z;
  }
  float light = 0.27 + 0.58 * max(dot(normal, vec3(-0.42, 0.72, 0.55)), 0.0) + 0.17 * normal.z + depth;
  vec3 lit = pow(tint, vec3(max(3.7 - 4.0 * light, 1.0 - 2.2 * (light - 0.67))));
  float colourfulness = max(tint.r, max(tint.g, tint.b)) - min(tint.r, min(tint.g, tint.b));
  float cover = style == ${GHOST} ? smoothstep(0.6, 0.85, colourfulness) : 1.0;
  pixel = vec4(style == ${FLAT} || style == ${GHOST} ? tint : lit, 1) * opacity * cover;
}`;

// Makes the program current, and returns its uniforms by name.
export function useProgram(gl) {
  const program = gl.createProgram();
  for (const [kind, source] of [
    [gl.VERTEX_SHADER, VERTEX],
    [gl.FRAGMENT_SHADER, FRAGMENT],
  ]) {
    const shader = gl.createShader(kind);
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  gl.useProgram(program);
  const names = ["turn", "scale", "pointSize", "lift", "style", "opacity"];
  return Object.fromEntries(names.map((name) => [name, gl.getUniformLocation(program, name)]));
}
