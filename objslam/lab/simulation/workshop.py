"""Random meshes of made things: boxes, tins, vessels, tools, brackets, fruit and toys, alone or stuck together."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh, unit
from objslam.geometry.rasteriser import merge

_TURN = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_TURN), np.sin(_TURN)])


def _between(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _skin(rings: Array) -> Mesh:
    """Over (rings, points, 3), closed at both ends."""
    count, around = rings.shape[:2]
    rings = np.concatenate(
        [rings[:1].mean(1, keepdims=True) + 0 * rings[:1], rings, rings[-1:] * 0 + rings[-1].mean(0)]
    )
    here = np.arange((count + 1) * around).reshape(-1, around)
    beside = np.roll(here, -1, axis=1)
    faces = np.stack([here, beside, beside + around, here, beside + around, here + around], axis=-1)
    return Mesh(rings.reshape(-1, 3), faces.reshape(-1, 3))


def _lathe(section: Array, radii: Array, heights: Array) -> Mesh:
    levels = np.broadcast_to(np.asarray(heights)[:, None, None], (len(radii), len(section), 1))
    return _skin(np.concatenate([np.asarray(radii)[:, None, None] * section, levels], axis=2))


def _rectangle(x: float, y: float, corner: float) -> Array:
    arc = _TURN + np.pi / 32
    arc = np.column_stack([np.cos(arc), np.sin(arc)])
    return np.sign(arc) * ([x, y] - np.full(2, corner)) + corner * arc


def _section(rng: Generator) -> Array:
    kind, depth = rng.random(), rng.uniform(0.4, 1)
    return _CIRCLE if kind < 0.6 else _CIRCLE * [1, depth] if kind < 0.7 else _rectangle(1, depth, depth * rng.random())


def _tube(path: Array, radii: Array | float, flatness: float = 1.0) -> Mesh:
    """Along a path in the plane y = 0."""
    along = unit(np.gradient(path, axis=0))
    across = np.column_stack([-along[:, 2], 0 * along[:, 0], along[:, 0]])
    ring = _CIRCLE[::2, :1] * across[:, None] + _CIRCLE[::2, 1:] * [0, flatness, 0]
    return _skin(path[:, None] + np.reshape(radii, (-1, 1, 1)) * ring)


def _arc(radius: float, start: float, end: float) -> Array:
    angles = np.linspace(start, end, 20)
    return radius * np.column_stack([np.cos(angles), 0 * angles, np.sin(angles)])


def _moved(mesh: Mesh, shift: Array | list[float], turn: Array | None = None, scale: Array | float = 1.0) -> Mesh:
    vertices = mesh.vertices * scale
    return Mesh((vertices if turn is None else vertices @ turn.T) + shift, mesh.faces)


def _block(x: float, y: float, z: float, corner: float = 0.0, bevel: float = 0.0) -> Mesh:
    """Half sides; its upright edges are rounded by `corner` and the others by `bevel`."""
    quarter = np.linspace(0, np.pi / 2, 4)
    insets, heights = bevel * (1 - np.sin(quarter)), z - bevel * (1 - np.cos(quarter))
    levels = zip(np.r_[insets, insets[::-1]], np.r_[-heights, heights[::-1]], strict=True)
    rings = [np.column_stack([_rectangle(x - d, y - d, max(corner - d, 0)), np.full(32, h)]) for d, h in levels]
    return _skin(np.array(rings))


def box(rng: Generator) -> Mesh:
    x, y, z = rng.permutation([1, _between(rng, 0.3, 1), _between(rng, 0.12, 1)]) if rng.random() < 0.9 else np.ones(3)
    bevel = min(x, y, z) * rng.choice([0, 0, 0.08, 0.15, 0.4])
    return _block(x, y, z, max(bevel, min(x, y) * rng.uniform(0, 0.8) * (rng.random() < 0.25)), bevel)


def tin(rng: Generator) -> Mesh:
    height, sides = _between(rng, 0.3, 9), rng.choice([3, 6, 32, 32, 32, 32, 32])
    angles = np.arange(sides) * 2 * np.pi / sides
    top = 1 if rng.random() < 0.8 else rng.uniform(0.1, 1)
    return _lathe(np.column_stack([np.cos(angles), np.sin(angles)]), np.array([1, top]), np.array([0, height]))


def flask(rng: Generator) -> Mesh:
    along, shoulder, neck = np.linspace(0, 1, 28), rng.uniform(0.4, 0.9), rng.uniform(0.2, 0.8)
    radii = 1 + np.sin(np.pi * np.outer(along, [1, 2, 3])) @ rng.normal(0, 0.05, 3)
    radii *= neck + (1 - neck) / (1 + np.exp((along - shoulder) / _between(rng, 0.01, 0.1)))
    return _lathe(_section(rng), radii, along * _between(rng, 2, 8))


def vessel(rng: Generator) -> Mesh:
    """A cup, jug, bowl, plate, tray or tub."""
    along, height, base = np.linspace(0, 1, 10) ** 2, _between(rng, 0.2, 3.2), rng.uniform(0.35, 1)
    base = max(base, rng.uniform(0.7, 1.05)) if height > 1.4 else base
    radii = base + (1 - base) * (1 - (1 - along) ** _between(rng, 1, 4))
    wall = min(_between(rng, 0.03, 0.14), height / 3)
    lip = rng.uniform(0, 0.2) * (rng.random() < 0.3)
    outer = np.column_stack(
        [
            np.r_[radii[:-1], 1, 1 + lip, 1 + lip],
            np.r_[along[:-1] * (height - wall), height - wall, height - wall, height],
        ]
    )
    inner = np.column_stack([radii - wall, wall + along * (height - wall)])[::-1]
    parts = [_lathe(_section(rng), *np.vstack([outer, inner]).T)]
    if height > 1.2 and rng.random() < 0.6:
        handle = _tube(_arc(height * rng.uniform(0.25, 0.36), -1.7, 1.7), rng.uniform(0.06, 0.14), rng.uniform(1, 2))
        parts.append(_moved(handle, [radii[6], 0, 0.55 * height]))
    return merge(parts)[0]


def fruit(rng: Generator) -> Mesh:
    angles = np.linspace(0.03, np.pi - 0.03, 20)
    radii = np.sin(angles) ** rng.uniform(0.7, 1.1) * (1 + rng.uniform(0, 0.4) * rng.random() * np.cos(angles))
    dimples = rng.uniform(-0.1, 0.25) * rng.random() * np.exp(-((np.sin(angles) / 0.3) ** 2))
    mesh = _lathe(_CIRCLE, radii, -np.cos(angles) * (1 - dimples) * (0.88 + rng.exponential(0.25)))
    bumps = np.sin(mesh.vertices @ rng.normal(0, 1.5, (3, 3)) + rng.uniform(0, 6, 3))
    return Mesh(mesh.vertices + rng.uniform(0, 0.05) * bumps, mesh.faces)


def bent(rng: Generator) -> Mesh:
    """A banana, a hook or a ring."""
    taper = np.sin(np.linspace(0.15, np.pi - 0.15, 20)) ** rng.choice([0, 0.5])
    turn = min(rng.uniform(0.8, 7.5), 2 * np.pi)
    return _tube(_arc(1, 0, turn), taper * _between(rng, 0.06, 0.2) * np.sqrt(turn), _between(rng, 0.6, 2))


def tool(rng: Generator) -> Mesh:
    """A grip and a shaft, perhaps with a head; or two such, crossed."""
    grip, shaft, split = rng.uniform(0.08, 0.2), rng.uniform(0.02, 0.06), rng.uniform(-0.3, 0.3)
    swell = grip * (1 + 0.12 * np.sin(np.linspace(0, rng.uniform(2, 9), 8))) * np.r_[0.6, np.ones(6), 0.7]
    section = _CIRCLE * [1, rng.choice([1, rng.uniform(0.3, 1)])]
    parts = [_lathe(section, np.r_[swell, shaft, shaft], np.r_[np.linspace(-1, split, 8), split, 1])]
    kind = rng.random()
    if kind < 0.3:
        parts.append(_moved(_part(rng), [0, 0, 0.9], _quarter_turns(rng), rng.uniform(0.2, 0.5)))
    elif kind < 0.45:
        parts.append(_moved(_tube(_arc(rng.uniform(0.2, 0.45), 0, 2 * np.pi), 1.5 * shaft), [0, 0, 1.2]))
    elif kind < 0.65:
        parts.append(_moved(parts[0], [0, 0, 0], Rotation.from_euler("y", rng.uniform(0.15, 0.7)).as_matrix()))
    return _moved(merge(parts)[0], [0, 0, 0], Rotation.from_euler("x", np.pi / 2).as_matrix())


def bracket(rng: Generator) -> Mesh:
    """Plates at right angles: a board, an L, a U or an open crate."""
    size, wall = np.array([1, _between(rng, 0.3, 1), _between(rng, 0.3, 1)]), _between(rng, 0.012, 0.15)
    plates = []
    for axis, side in [(2, -1), *rng.permutation([(0, -1), (0, 1), (1, -1), (1, 1)])[: rng.integers(5)]]:
        chosen = np.arange(3) == axis
        plates.append(_moved(_block(*np.where(chosen, wall, size)), chosen * side * (size - wall)))
    return merge(plates)[0]


def _quarter_turns(rng: Generator) -> Array:
    return Rotation.from_euler("xyz", rng.integers(4, size=3) * np.pi / 2).as_matrix()


def _normalised(mesh: Mesh) -> Mesh:
    low, high = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
    return Mesh((mesh.vertices - (low + high) / 2) * (2 / (high - low).max()), mesh.faces)


def _part(rng: Generator) -> Mesh:
    return _normalised((box, tin, fruit, flask, bent)[rng.integers(5)](rng))


def assembly(rng: Generator, body: Mesh | None = None, extra: Mesh | None = None) -> Mesh:
    """Parts stuck onto a body, mostly in mirrored pairs."""
    parts = [body := _part(rng) if body is None else _normalised(body)]
    for n in range(rng.integers(1, 4)):
        part = _part(rng) if extra is None or n else _normalised(extra)
        turn = _quarter_turns(rng) if rng.random() < 0.7 else Rotation.random(random_state=rng).as_matrix()
        place = body.vertices[rng.integers(len(body.vertices))] * [1, rng.integers(2), 1]
        parts.append(part := _moved(part, place, turn, rng.uniform(0.25, 0.8)))
        if place[1] and rng.random() < 0.75:
            parts.append(_moved(part, [0, 0, 0], scale=np.array([1, -1, 1])))
    return merge(parts)[0]


_MAKERS: dict[Callable[[Generator], Mesh], float] = {
    box: 0.32, tin: 0.09, flask: 0.07, vessel: 0.12, fruit: 0.1, bent: 0.05, tool: 0.12, bracket: 0.03, assembly: 0.1
}  # fmt: skip


def made_thing(rng: Generator) -> Mesh:
    return list(_MAKERS)[rng.choice(len(_MAKERS), p=list(_MAKERS.values()))](rng)
