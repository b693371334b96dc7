"""Robots and people, built from drums and limbs."""

import numpy as np
from numpy.random import Generator

from objslam.geometry.arrays import Array
from objslam.geometry.meshing import unit
from objslam.lab.simulation.catalogue import BALL, CUBE, DRUM, LIMB, TUBE, Model, Part, turn_about
from objslam.lab.simulation.fixtures import block

X, Y, UP = np.eye(3)


def _axes(direction: Array) -> Array:
    """A rotation that takes z there."""
    z = unit(direction)
    x = unit(np.cross(UP if abs(z[2]) < 0.95 else Y, z))
    return np.column_stack([x, np.cross(z, x), z])


def _rod(model: Model, start: Array, end: Array, width: float, owner: str, look: str, flat: float = 1.0) -> Part:
    length = float(np.linalg.norm(end - start)) * (1.25 if model is LIMB else 1)  # limbs overlap at the joints
    return Part(model, np.array([width, width * flat, length]), _axes(end - start), (start + end) / 2, owner, look)


def cable(rng: Generator, start: Array, owner: str, rise: float) -> list[Part]:
    """It wanders in the plane, and by `rise` out of it."""
    parts, heading, bend, width = [], rng.uniform(0, 6.3), 0.0, rng.uniform(0.004, 0.009)
    for _ in range(rng.integers(10, 22)):
        bend = 0.7 * bend + rng.normal(0, 0.25)
        heading += bend
        end = start + 0.045 * np.array([np.cos(heading), np.sin(heading), rise * np.sin(2 * heading)])
        parts.append(_rod(LIMB, start, end, width, owner, "dark"))
        start = end
    return parts


def arm(rng: Generator) -> list[Part]:
    """A robot at the origin: a flange, then links joined by pairs of drums, some of them capped."""
    width, side, offset, parts = rng.uniform(0.085, 0.16), Y, rng.random() < 0.7, list[Part]()
    link = (DRUM, TUBE, CUBE, LIMB)[rng.choice(4, p=[0.4, 0.3, 0.15, 0.15])]

    def drum(model: Model, look: str, start: Array, direction: Array, length: float, diameter: float) -> Array:
        parts.append(_rod(model, start, start + direction * length, diameter, "robot", look))
        return start + direction * length

    def housing(centre: Array, direction: Array, reach: float) -> None:
        end = drum(DRUM, "housing", centre - direction * reach, direction, reach + 0.55 * width, width)
        if rng.random() < 0.8:
            drum(DRUM, "cap", end - direction * 0.015, direction, rng.uniform(0.025, 0.045), 0.97 * width)
        if rng.random() < 0.5:
            drum(TUBE, "dark", centre - direction * reach, direction, 0.008, 1.02 * width)

    drum(
        (TUBE, CUBE)[rng.integers(2)],
        "metal",
        np.zeros(3),
        UP,
        rng.uniform(0.008, 0.03),
        width * rng.uniform(1.15, 1.9),
    )
    joint, pitch = UP * rng.uniform(0.08, 0.25), rng.uniform(-0.6, 1.1)
    housing(joint, UP, joint[2])
    for length in (*rng.uniform(0.3, 0.48, 2), 0.1):
        joint, side = joint + side * 1.1 * width * offset, -side
        housing(joint, -side, 0.5 * width * (1 + offset))
        direction = np.cos(pitch) * UP + np.sin(pitch) * X
        drum(DRUM, "housing", joint, direction, 0.9 * width, 0.95 * width)
        joint = drum(link, "metal", joint, direction, length, width * rng.uniform(0.65, 0.9))
        housing(joint, -side, 0.5 * width)
        pitch, width = min(pitch + rng.uniform(0.3, 1.4), 2.0), width * rng.uniform(0.75, 1)
    return parts + (cable(rng, 0.1 * UP + 0.07 * X, "robot", 0.6) if rng.random() < 0.4 else [])


def gripper(rng: Generator, gap: float) -> list[Part]:
    """Fingers or a suction cup round the origin, on a wrist that comes down z."""
    reach, width = rng.uniform(0.04, 0.11), rng.uniform(0.06, 0.1)
    if rng.random() < 0.25:
        reach = rng.uniform(0.15, 0.35)
        parts = [_rod(TUBE, UP * gap / 2, UP * reach, rng.uniform(0.01, 0.03), "robot", "metal")]
        parts.append(_rod(DRUM, UP * gap * 0.4, UP * (gap * 0.4 + 0.025), 0.035, "robot", "cap"))
    else:
        palm = [max(gap + 0.03, rng.uniform(0.07, 0.2)), rng.uniform(0.035, 0.08), rng.uniform(0.04, 0.09)]
        parts = [
            block(palm, UP * (reach + palm[2] / 2), "robot", "housing")._replace(model=(CUBE, DRUM)[rng.integers(2)])
        ]
        finger, splay, look = (
            rng.uniform(0.012, 0.028),
            rng.uniform(0, 0.025),
            str(rng.choice(["dark", "metal", "cap"])),
        )
        for side in (X, -X):
            tip, knuckle = side * (gap / 2 + 0.006) - 0.015 * UP, side * (gap / 2 + 0.006 + splay) + UP * reach * 0.6
            for start, end in ((tip, knuckle), (knuckle, side * gap / 3 + UP * (reach + 0.01))):
                parts.append(_rod(CUBE, start, end, finger, "robot", look, 0.7))
    wrist = UP * (reach + rng.uniform(0.12, 0.22))
    elbow = wrist + 0.6 * unit(UP + rng.normal(0, 0.7, 3))
    parts.append(_rod(DRUM, UP * reach + 0.02 * UP, wrist, width, "robot", "metal"))
    parts.append(_rod(DRUM, wrist - 0.07 * X, wrist + 0.07 * X, 1.15 * width, "robot", "cap"))
    return [*parts, _rod(DRUM, wrist, elbow, width, "robot", "housing")]


def camera_fingers(rng: Generator) -> list[Part]:
    """A gripper's fingertips at the edge of its own camera's picture, in the camera's frame."""
    z, look = rng.uniform(0.08, 0.22), str(rng.choice(["dark", "metal", "cap"], p=[0.6, 0.2, 0.2]))
    turn = turn_about(2, np.pi / 2 * rng.choice(4, p=[0.5, 0.1, 0.3, 0.1]))
    tip, width = z * np.array([rng.uniform(0.1, 0.5), rng.uniform(0.08, 0.35), 1]), rng.uniform(0.012, 0.03)
    root = tip + np.array([rng.uniform(0, 0.04), 0.1, -rng.uniform(0, 0.06)])
    rods = [_rod(CUBE, root * [side, 1, 1], tip * [side, 1, 1], width, "robot", look, 0.7) for side in (1, -1)]
    return [rod.moved(turn, np.zeros(3)) for rod in rods]


def hand(rng: Generator, gap: float) -> list[Part]:
    """Fingers curled round something `gap` wide at the origin, on a forearm that comes down z."""
    curl, palm = rng.uniform(0.05, 0.6), np.array([0, gap / 2 + 0.012, 0.035])
    wrist = palm + np.array([0, -0.01, 0.085])
    parts = [_rod(LIMB, palm, wrist, 0.085, "person", "skin", 0.36)]
    for across in (-0.031, -0.01, 0.011, 0.031, None):
        joint, bend, spread = palm + X * (across or 0), 0.0, (across or 0) * rng.uniform(0, 9)
        if across is None:  # the thumb
            joint, bend, spread = wrist - 0.025 * UP + 0.03 * X, rng.uniform(0, 0.9), rng.uniform(0.3, 1)
        for length in (0.04, 0.028, 0.022):
            bend += curl * rng.uniform(0.6, 1.3) * (0.3 if across is None else 1)
            end = joint + length * unit(np.array([spread, -np.sin(bend), -np.cos(bend)]))
            parts.append(_rod(LIMB, joint, end, 0.02, "person", "skin"))
            joint = end
    elbow = wrist + 0.27 * unit(UP + rng.normal(0, 0.2, 3))
    cuff = wrist + rng.choice([0.15, 0.5, 0.9]) * (elbow - wrist)
    parts += [
        _rod(LIMB, wrist, cuff, 0.058, "person", "skin", 0.85),
        _rod(LIMB, cuff, elbow, 0.085, "person", "clothes"),
    ]
    return [*parts, _rod(LIMB, elbow, elbow + 0.4 * unit(UP + rng.normal(0, 0.5, 3)), 0.1, "person", "clothes")]


def reaching(parts: list[Part], rng: Generator, place: Array, steepest: float) -> list[Part]:
    """A hand or a gripper that comes to the place from some side, at most `steepest` radians above level."""
    away = turn_about(2, rng.uniform(0, 6.3)) @ turn_about(1, -rng.uniform(0.15, steepest))[:, 0]
    turn = _axes(away) @ turn_about(2, rng.uniform(0, 6.3))
    return [part.moved(turn, place) for part in parts]


def person(rng: Generator) -> list[Part]:
    """Someone who sits or stands at the origin, facing x, beside a table whose top is z = 0."""
    hips = UP * rng.choice([-0.25, 0.15]) + rng.normal(0, 0.04, 3)
    neck = hips + 0.55 * unit(UP + X * rng.uniform(-0.1, 0.5))
    head, build = neck + 0.15 * unit(UP + rng.normal(0, 0.2, 3)), rng.uniform(0.85, 1.2)
    parts = [_rod(LIMB, hips + 0.05 * UP, neck - 0.06 * UP, 0.23 * build, "person", "clothes")]
    parts[0] = parts[0]._replace(scale=parts[0].scale * [1, 1.65, 1], rotation=turn_about(1, (neck - hips)[0] / 0.55))
    parts.append(_rod(LIMB, neck - 0.03 * UP, head, 0.1, "person", "skin"))
    face = turn_about(2, rng.normal(0, 0.7))
    features = [
        ([0.19, 0.155, 0.23], [0, 0, 0], "skin"),
        ([0.205, 0.175, rng.uniform(0.16, 0.26)], [-0.02, 0, 0.035], "hair"),
    ]
    features += [([0.04, 0.03, 0.05], [0.092, 0, -0.015], "skin")]
    features += [([0.02, 0.035, 0.016], [0.08, y, 0.015], "hair") for y in (-0.033, 0.033)]
    parts += [Part(BALL, np.array(size), face, head + face @ at, "person", look) for size, at, look in features]
    for side in (Y, -Y):
        shoulder = neck - 0.07 * UP + 0.2 * build * side
        elbow = shoulder + 0.29 * unit(0.25 * side - UP + X * rng.uniform(0, 1))
        forearm = unit(X + rng.normal(0, 0.5, 3))
        parts.append(_rod(LIMB, shoulder, elbow, 0.1 * build, "person", "clothes"))
        parts += [part.moved(_axes(-forearm), elbow + 0.38 * forearm) for part in hand(rng, 0)[:-1]]
        parts.append(_rod(LIMB, hips + 0.09 * side, hips + 0.12 * side - 0.8 * UP, 0.17, "person", "trousers"))
    return parts
