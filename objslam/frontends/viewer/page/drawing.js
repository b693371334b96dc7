// Packs (see shapes.py) drawn with WebGL, and a second, small picture that says which object is at each pixel.

const ID_STEP = 3; // window pixels to one of that picture's
const OUTLINE = 1.2; // window pixels
const IDENTITY = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1];

const VERTEX = `#version 300 es
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec3 colour;
uniform mat4 projection, view, level, pose;
uniform float size, height, outline;
out vec3 tint;
out float facing;
void main() {
  mat4 toEye = view * level * pose;
  vec4 seen = toEye * vec4(position, 1);
  seen.xyz += mat3(toEye) * normal * outline * -seen.z / projection[1][1];
  facing = length(normal) < 0.5 ? 1.0 : dot(mat3(toEye) * normal, -normalize(seen.xyz));
  // A surface's points are not drawn from behind, so that a wall does not hide the room.
  gl_Position = size > 0.0 && facing < -0.1 ? vec4(2, 2, 2, 1) : projection * seen;
  gl_PointSize = max(size * projection[1][1] * height / -seen.z / 2.0, 2.0);
  tint = colour;
}`;

// Unlit colours are exactly the legend's. Only what is seen edge on is darker, which outlines the form.
const FRAGMENT = `#version 300 es
precision highp float;
in vec3 tint;
in float facing;
uniform float size, lit, faded, outline;
uniform vec4 id;
out vec4 pixel;
void main() {
  if (size > 0.0 && length(gl_PointCoord - 0.5) > 0.5) discard;
  float light = size > 0.0 ? 1.0 : lit > 0.0 ? 0.45 + 0.55 * abs(facing) : abs(facing) < 0.2 ? 0.7 : 1.0;
  if (outline > 0.0) light = 0.3;
  pixel = id.a > 0.0 ? id : vec4(mix(tint * light, vec3(1), faded), 1);
}`;

export class Drawing {
  #packs = new Map(); // by path: the bytes, and their buffers once they are on the GPU
  #ids = { width: 0, height: 0, pixels: [] };

  constructor(canvas, onRestored) {
    this.canvas = canvas;
    this.gl = canvas.getContext("webgl2", { preserveDrawingBuffer: true });
    if (this.gl) this.#start();
    canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
    canvas.addEventListener("webglcontextrestored", () => {
      this.#start();
      onRestored();
    });
  }

  has(path) {
    return this.#packs.has(path);
  }

  add(path, bytes) {
    this.#packs.set(path, { bytes });
  }

  keepOnly(paths) {
    for (const [path, pack] of this.#packs) {
      if (paths.has(path)) continue;
      pack.buffers?.forEach((buffer) => this.gl.deleteBuffer(buffer));
      this.#packs.delete(path);
    }
  }

  // Each thing has a pack, and perhaps a pose, an object's id, a size for its points, and `lines`, `outlined` or `faded`.
  draw(things, { view, projection }, level, colouring, lit) {
    const { gl, canvas } = this;
    if (!gl) return;
    for (const [name, matrix] of Object.entries({ view, projection, level })) {
      gl.uniformMatrix4fv(this.at[name], false, matrix);
    }
    gl.uniform1f(this.at.lit, lit);

    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.ceil(side / ID_STEP));
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.idBuffer);
    for (const [buffer, format] of this.idParts) {
      gl.bindRenderbuffer(gl.RENDERBUFFER, buffer);
      gl.renderbufferStorage(gl.RENDERBUFFER, format, width, height);
    }
    this.#pass(things.filter((thing) => !thing.lines), width, height, colouring, true);
    const pixels = new Uint8Array(4 * width * height);
    gl.readPixels(0, 0, width, height, gl.RGBA, gl.UNSIGNED_BYTE, pixels);
    this.#ids = { width, height, pixels: new Uint32Array(pixels.buffer).map((pixel) => pixel & 0xffffff) };

    gl.bindFramebuffer(gl.FRAMEBUFFER, null);
    for (const [side, length] of Object.entries({ width: canvas.clientWidth, height: canvas.clientHeight })) {
      const wanted = Math.round(length * Math.min(devicePixelRatio, 2));
      if (canvas[side] !== wanted) canvas[side] = wanted;
    }
    this.#pass(things, canvas.width, canvas.height, colouring, false);
  }

  // The id of the object at a place in the window, or 0.
  objectAt(x, y) {
    const { width, height, pixels } = this.#ids;
    return pixels[(height - 1 - Math.floor(y / ID_STEP)) * width + Math.floor(x / ID_STEP)] ?? 0;
  }

  // For each object that can be seen, the places in the window that show it, from the top down.
  visibleParts() {
    const { width, height, pixels } = this.#ids, parts = new Map();
    for (let i = pixels.length - 1; i >= 0; i--) {
      if (!pixels[i]) continue;
      if (!parts.has(pixels[i])) parts.set(pixels[i], []);
      parts.get(pixels[i]).push([((i % width) + 0.5) * ID_STEP, (height - 0.5 - Math.floor(i / width)) * ID_STEP]);
    }
    return parts;
  }

  #start() {
    const gl = this.gl, program = gl.createProgram();
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX], [gl.FRAGMENT_SHADER, FRAGMENT]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    }
    gl.linkProgram(program);
    gl.useProgram(program);
    const names = ["projection", "view", "level", "pose", "size", "height", "lit", "faded", "outline", "id"];
    this.at = Object.fromEntries(names.map((name) => [name, gl.getUniformLocation(program, name)]));
    [0, 1, 2].forEach((attribute) => gl.enableVertexAttribArray(attribute));
    gl.enable(gl.DEPTH_TEST);
    gl.cullFace(gl.FRONT);
    gl.bindFramebuffer(gl.FRAMEBUFFER, (this.idBuffer = gl.createFramebuffer()));
    this.idParts = [[gl.COLOR_ATTACHMENT0, gl.RGBA8], [gl.DEPTH_ATTACHMENT, gl.DEPTH_COMPONENT24]].map(([use, format]) => {
      const buffer = gl.createRenderbuffer();
      gl.bindRenderbuffer(gl.RENDERBUFFER, buffer);
      gl.framebufferRenderbuffer(gl.FRAMEBUFFER, use, gl.RENDERBUFFER, buffer);
      return [buffer, format];
    });
    this.#packs.forEach((pack) => delete pack.buffers);
  }

  #pass(things, width, height, colouring, asIds) {
    const gl = this.gl;
    gl.viewport(0, 0, width, height);
    gl.uniform1f(this.at.height, height);
    asIds ? gl.clearColor(0, 0, 0, 1) : gl.clearColor(1, 1, 1, 1);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    for (const { pack, pose = IDENTITY, id = 0, size = 0, lines, outlined, faded = 0 } of things) {
      if (!this.has(pack)) continue;
      const { vertices, faces } = this.#bind(this.#packs.get(pack), colouring);
      gl.uniformMatrix4fv(this.at.pose, false, pose);
      gl.uniform1f(this.at.size, size);
      gl.uniform1f(this.at.faded, faded);
      gl.uniform4f(this.at.id, ...[0, 8, 16].map((shift) => ((id >> shift) & 255) / 255), asIds);
      if (faces) gl.drawElements(gl.TRIANGLES, 3 * faces, gl.UNSIGNED_INT, 0);
      else if (vertices) gl.drawArrays(lines ? gl.LINES : gl.POINTS, 0, vertices);
      if (outlined && !asIds) {
        // Its far side, a little swollen, shows round its edges.
        gl.enable(gl.CULL_FACE);
        gl.uniform1f(this.at.outline, (2 * OUTLINE) / this.canvas.clientHeight);
        gl.drawElements(gl.TRIANGLES, 3 * faces, gl.UNSIGNED_INT, 0);
        gl.uniform1f(this.at.outline, 0);
        gl.disable(gl.CULL_FACE);
      }
    }
  }

  #bind(pack, colouring) {
    const gl = this.gl, [vertices, faces] = new Uint32Array(pack.bytes, 0, 2), fresh = !pack.buffers;
    const facesAt = 8 + 12 * vertices, normalsAt = facesAt + 12 * faces, coloursAt = normalsAt + 3 * vertices;
    pack.buffers ??= [gl.createBuffer(), gl.createBuffer()];
    gl.bindBuffer(gl.ARRAY_BUFFER, pack.buffers[0]);
    gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, pack.buffers[1]);
    if (fresh) {
      gl.bufferData(gl.ARRAY_BUFFER, pack.bytes, gl.STATIC_DRAW);
      gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, new Uint32Array(pack.bytes, facesAt, 3 * faces), gl.STATIC_DRAW);
    }
    const layer = pack.bytes.byteLength > coloursAt + 3 * vertices ? colouring : 0;
    gl.vertexAttribPointer(0, 3, gl.FLOAT, false, 0, 8);
    gl.vertexAttribPointer(1, 3, gl.BYTE, true, 0, normalsAt);
    gl.vertexAttribPointer(2, 3, gl.UNSIGNED_BYTE, true, 0, coloursAt + 3 * vertices * layer);
    return { vertices, faces };
  }
}
