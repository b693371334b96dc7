// The eye, which circles a point in a frame whose z is up; and the gestures that move it.

const FOCAL = 2.4; // in half heights of the window
const MARGIN = 0.92, CLICK = 5, STEEPEST = 1.55;
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const along = (point, direction, length) => point.map((x, i) => x + length * direction[i]);

export class Orbit {
  target = [0, 0, 0];
  azimuth = 0;
  elevation = 0.6;
  distance = 1;
  fitted = true; // until the user moves it

  constructor(canvas, onMove, onClick) {
    this.canvas = canvas;
    const pointers = new Map();
    let travel = 0;
    const moved = () => {
      this.fitted = false;
      onMove();
    };
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      travel = pointers.size ? Infinity : 0;
      pointers.set(event.pointerId, [event.clientX, event.clientY]);
    };
    canvas.onpointermove = (event) => {
      const before = pointers.get(event.pointerId), now = [event.clientX, event.clientY];
      if (!before) return;
      const [dx, dy] = [now[0] - before[0], now[1] - before[1]];
      const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
      pointers.set(event.pointerId, now);
      if ((travel += Math.hypot(dx, dy)) < CLICK) return;
      if (other) {
        const gap = (point) => Math.hypot(point[0] - other[0], point[1] - other[1]) + 1;
        this.zoom(gap(before) / gap(now));
        this.slide(dx / 2, dy / 2);
      } else if (event.shiftKey || event.buttons > 1) this.slide(dx, dy);
      else this.turn(dx, dy);
      moved();
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      if (pointers.delete(event.pointerId) && travel < CLICK && event.type === "pointerup") {
        onClick(event.offsetX, event.offsetY);
      }
    };
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoom(Math.exp(event.deltaY / 600));
      moved();
    };
    canvas.onkeydown = (event) => {
      const step = { ArrowLeft: [-25, 0], ArrowRight: [25, 0], ArrowUp: [0, -25], ArrowDown: [0, 25] }[event.key];
      const factor = { "+": 0.8, "-": 1.25 }[event.key];
      if (event.ctrlKey || event.metaKey || !(step || factor)) return;
      event.preventDefault();
      step ? this.turn(...step) : this.zoom(factor);
      moved();
    };
  }

  // Right, up and towards the eye.
  get axes() {
    const [c, s, C, S] = [this.azimuth, this.elevation].flatMap((angle) => [Math.cos(angle), Math.sin(angle)]);
    return [[-s, c, 0], [-S * c, -S * s, C], [C * c, C * s, S]];
  }

  get focal() {
    return [(FOCAL * this.canvas.clientHeight) / this.canvas.clientWidth, FOCAL];
  }

  // From the level frame to the eye's, and from there to the window; column by column.
  get matrices() {
    const axes = this.axes, eye = along(this.target, axes[2], this.distance), [fx, fy] = this.focal;
    const view = [0, 1, 2].flatMap((i) => [...axes.map((axis) => axis[i]), 0]);
    const near = this.distance / 50, far = this.distance + 30, depth = near - far;
    return {
      view: [...view, ...axes.map((axis) => -dot(axis, eye)), 1],
      projection: [fx, 0, 0, 0, 0, fy, 0, 0, 0, 0, (far + near) / depth, -1, 0, 0, (2 * far * near) / depth, 0],
    };
  }

  turn(dx, dy) {
    this.azimuth -= dx / 150;
    this.elevation = Math.max(-STEEPEST, Math.min(STEEPEST, this.elevation + dy / 150));
  }

  slide(dx, dy) {
    const [right, up] = this.axes, metres = (2 * this.distance) / FOCAL / this.canvas.clientHeight;
    this.target = along(along(this.target, right, -dx * metres), up, dy * metres);
  }

  zoom(factor) {
    this.distance = Math.max(0.02, Math.min(50, this.distance * factor));
  }

  // As near as it can be with all the points in the window: each pair of the window's sides touches them.
  fit(points, azimuth) {
    Object.assign(this, { azimuth, elevation: 0.65, fitted: true });
    const axes = this.axes, seen = points.map((point) => axes.map((axis) => dot(axis, point)));
    const [[x, backForX], [y, backForY]] = this.focal.map((focal, i) => {
      const slope = MARGIN / focal, edge = (sign) => Math.max(...seen.map((p) => sign * p[i] + slope * p[2]));
      return [(edge(1) - edge(-1)) / 2, (edge(1) + edge(-1)) / 2 / slope];
    });
    const middle = seen.reduce((sum, p) => sum + p[2], 0) / seen.length;
    this.distance = Math.max(backForX - middle, backForY - middle, 0.3);
    this.target = [x, y, middle].reduce((point, length, i) => along(point, axes[i], length), [0, 0, 0]);
  }
}
