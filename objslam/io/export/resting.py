"""Collision shapes that stand as the objects were seen to stand.

Hidden sides are known to millimetres at best, so mapped things overlap, or do not quite touch. First, pieces that
overlap are cut apart. Then a linear programme finds contact forces that balance all the objects at once, across the
gaps that are likeliest to be mistakes. Each gap that carries a force is bridged by a small foot.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array, eye_array, hstack
from scipy.spatial import KDTree

from objslam.core.background import Background
from objslam.core.map_object import MapObject
from objslam.core.relations import BEARING, HIDDEN_CONTACT
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import unit, vertex_normals
from objslam.geometry.painted import cell_numbers
from objslam.geometry.transforms import apply, invert
from objslam.io.export.hulls import Hull, cast, hull_of, neighbours, overlap

GAP, FOOT, PROP = 0.0004, 0.004, 0.01  # left between pieces; a foot's radius; a prop's length
FRICTION = 0.4  # less than the exports have, for a margin
NUDGE, LEVER = 0.08, 0.05  # the objects must also bear this share of their weight sideways, and its torque on this arm
AGAIN = 3.0  # how much more a contact costs once it carries a force
RAYS = 150  # for each object, about
EDGE_COST, PROP_COST, UNBALANCED_COST = 4.0, 1000.0, 1e6  # where a perfect contact costs 1
FIXED = -1  # as a body's index


class Body(NamedTuple):
    item: MapObject
    pieces: list[Hull]  # in the world
    mass: float
    centre: Array


class _Contacts(NamedTuple):
    """Where a body could be held, by another or by what is fixed."""

    held: Array
    holder: Array
    start: Array  # on the held body
    end: Array  # on its holder; for a prop, which stands in for a holder that is not mapped, the same place
    normal: Array  # towards the held body
    cost: Array


def _parted(bodies: list[Body], fixed: list[Hull]) -> list[list[Hull]]:
    """Two objects give way by halves. What is fixed does not."""
    owners = np.repeat([*range(len(bodies)), FIXED], [*(len(body.pieces) for body in bodies), len(fixed)])
    hulls: list[Hull | None] = [*(piece for body in bodies for piece in body.pieces), *fixed]
    boxes = np.array([hull.box for hull in hulls if hull])
    for i in np.flatnonzero(owners != FIXED):
        for j in neighbours(boxes, boxes[i], GAP)[::-1]:
            if j > i and owners[i] != owners[j] and (a := hulls[i]) and (b := hulls[j]) and (met := overlap(a, b, GAP)):
                plane, depth = met
                if owners[j] == FIXED:
                    hulls[i] = a.cut(plane, depth / 2 + GAP)
                else:
                    hulls[i], hulls[j] = a.cut(plane, GAP / 2), b.cut(-plane, GAP / 2)
    return [[hull for i in np.flatnonzero(owners == index) if (hull := hulls[i])] for index in range(len(bodies))]


def _rays(pieces: list[Hull], up: Array) -> tuple[Array, Array, Array]:
    """From the corners and the faces that do not look up: their places, their normals, and the ways to cast."""
    places = np.vstack([np.vstack([x.mesh.vertices, x.mesh.vertices[x.mesh.faces].mean(axis=1)]) for x in pieces])
    normals = np.vstack([np.vstack([vertex_normals(x.mesh), x.planes[:, :3]]) for x in pieces])
    places, normals = (x[normals @ up < BEARING] for x in (places, normals))
    lower = normals @ up < -BEARING
    ways = np.vstack([normals, np.tile(-up, (lower.sum(), 1))])
    places, normals = (np.vstack([x, x[lower]]) for x in (places, normals))
    return places + GAP / 10 * normals, normals, ways


def _near_an_edge(places: Array, normals: Array, hulls: list[Hull]) -> Array:
    """For places on faces: on how many of four sides the surface falls away, so that a foot could slip off."""
    beside = places[:, None] + FOOT / 2 * _across(normals, 4) + GAP / 4 * normals[:, None]
    struck = cast(beside.reshape(-1, 3), np.repeat(-normals, 4, axis=0), FOOT / 4, hulls)[1]
    return np.asarray((struck.reshape(-1, 4) < 0).sum(axis=1))


def _contacts(index: int, body: Body, hulls: list[Hull], owners: Array, background: Background, up: Array) -> _Contacts:
    starts, normals, ways = _rays(body.pieces, up)
    lengths, struck, planes = cast(starts, ways, HIDDEN_CONTACT, hulls)
    holders, faces = np.where(struck < 0, FIXED, owners[struck]), planes[:, :3]
    surface, local = body.item.surface, apply(invert(body.item.T_world_object), starts)
    sigma = surface.sigma[KDTree(surface.mesh.vertices, balanced_tree=False).query(local, eps=1)[1]]
    # A foot is as unlikely as that error of the surface, and more so if it grazes what it lands on.
    facing, ends = -(faces * ways).sum(axis=1), starts + lengths[:, None] * ways
    feet = np.flatnonzero((holders != index) & (struck >= 0) & (lengths > 0) & (facing > 0.4))
    foot_costs = (1 + np.minimum(lengths / (sigma + 0.002), 10) ** 2 + (lengths / 0.005) ** 2) / facing.clip(0.4) ** 2
    foot_costs[feet] *= 1 + EDGE_COST * _near_an_edge(ends[feet], faces[feet], hulls)
    props = np.flatnonzero((lengths > PROP + GAP) & ((ways * normals).sum(axis=1) > 0.999))
    prop_costs = PROP_COST * (1.0 + background.seen_empty(starts + 2 * PROP * ways))
    prop_costs[props] *= 1 + EDGE_COST * _near_an_edge(starts[props], normals[props], body.pieces)
    found, cell = [], np.linalg.norm(np.ptp(starts, axis=0)) / np.sqrt(RAYS)
    for rows, holder, end, normal, costs, size in (
        (feet, holders, ends, faces, foot_costs, cell),
        (props, np.full(len(starts), FIXED), starts, -normals, prop_costs, 2 * cell),
    ):
        rows = rows[np.argsort(costs[rows])]
        keys = cell_numbers(starts, size) * (owners.max() + 2) + holder
        rows = rows[np.unique(keys[rows], return_index=True)[1]]  # the cheapest in each cell
        found.append((np.full(len(rows), index), holder[rows], starts[rows], end[rows], normal[rows], costs[rows]))
    return _Contacts(*map(np.concatenate, zip(*found, strict=True)))


def _across(ways: Array, turns: int) -> Array:
    """(n, turns, 3): unit vectors all round each of the ways."""
    first = unit(np.cross(ways, np.eye(3)[np.abs(ways).argmin(axis=1)]))
    angles = 2 * np.pi * np.arange(turns)[:, None] / turns
    return np.asarray(first[:, None] * np.cos(angles) + np.cross(ways, first)[:, None] * np.sin(angles))


def _bearing(contacts: _Contacts, bodies: list[Body], up: Array) -> Array:
    """The indices of the contacts that carry a force, under any of four nudges."""
    forces = contacts.normal[:, None] + FRICTION * _across(contacts.normal, 4)  # the edges of their friction cones
    centres, masses = np.array([body.centre for body in bodies]), np.array([body.mass for body in bodies])
    columns, entries = np.arange(forces.size // 3).reshape(-1, 4, 1), []
    for sign, body in ((1, contacts.held), (-1, contacts.holder)):
        torques = np.cross((contacts.end - centres[body])[:, None], forces) / LEVER
        wrenches = sign * np.concatenate([forces, torques], axis=2) / masses[body, None, None]
        parts = np.broadcast_arrays(wrenches, 6 * body[:, None, None] + np.arange(6), columns)
        entries.append([each[body != FIXED].ravel() for each in parts])
    values, *places = map(np.concatenate, zip(*entries, strict=True))
    spare = eye_array(6 * len(bodies))  # so that there is always an answer
    balance = hstack([coo_array((values, places), shape=(6 * len(bodies), columns.size)), spare, -spare])
    costs, weights = contacts.cost.copy(), masses[contacts.held]
    used = np.zeros(len(costs), bool)
    for push, twist in zip(_across(up[None], 4)[0], (1, -1, 1, -1), strict=True):
        load = np.append(up + NUDGE * push, NUDGE * (np.cross(up, push) + twist * up / 2))
        every = np.append(np.repeat(costs / weights, 4), np.full(12 * len(bodies), UNBALANCED_COST))
        found = linprog(every, A_eq=balance, b_eq=np.tile(load, len(bodies))).x
        used |= found[: columns.size].reshape(-1, 4).sum(axis=1) > 1e-3 * weights
        costs[used] = AGAIN * contacts.cost[used]  # so that none is left to carry alone
    return np.flatnonzero(used)


def _cone(tip: Array, normal: Array, base: Array, others: list[Hull]) -> Hull | None:
    """Whose tip stands on a face with that normal. It is as wide as there is room for among the others."""
    for radius in (FOOT, FOOT / 2, FOOT / 4):
        cone = hull_of(np.vstack([tip, base + radius * _across(normal[None], 6)[0]]))
        if cone and not any(overlap(cone, other, -GAP / 2) for other in others):
            return cone
    return None


def at_rest(bodies: list[Body], fixed: list[Hull], background: Background, up: Array) -> tuple[list[Body], list[Hull]]:
    """The bodies with their new pieces, and the props of those that rest on nothing that was mapped."""
    parted = zip(bodies, _parted(bodies, fixed), strict=True)
    bodies = [body._replace(pieces=pieces or body.pieces) for body, pieces in parted]
    hulls = [*(piece for body in bodies for piece in body.pieces), *fixed]
    owners = np.repeat([*range(len(bodies)), FIXED], [*(len(body.pieces) for body in bodies), len(fixed)])
    boxes, found = np.array([hull.box for hull in hulls]), []
    for index, body in enumerate(bodies):
        near = neighbours(boxes, body.item.box, HIDDEN_CONTACT)
        found.append(_contacts(index, body, [hulls[i] for i in near], owners[near], background, up))
    contacts, props = _Contacts(*map(np.concatenate, zip(*found, strict=True))), list[Hull]()
    used = _bearing(contacts, bodies, up)
    for held, _, start, end, normal, _ in zip(*(column[used] for column in contacts), strict=True):
        owner = FIXED if (start == end).all() else held
        base = end - PROP * normal if owner == FIXED else start + FOOT / 2 * normal
        near = neighbours(boxes, np.sort([base, end], axis=0), FOOT)
        if cone := _cone(end, normal, base, [hulls[i] for i in near if owners[i] != owner]):
            (props if owner == FIXED else bodies[owner].pieces).append(cone)
            hulls, owners, boxes = [*hulls, cone], np.append(owners, owner), np.vstack([boxes, [cone.box]])
    return bodies, props
