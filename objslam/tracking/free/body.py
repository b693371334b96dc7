"""What is known of a free object's shape and colours, and how views and presses add to that.

The object's frame here has its origin in the object's middle. `T_object_own` leads to the frame that users get.
"""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from objslam.core.contact import Contact
from objslam.core.map_object import MapObject
from objslam.core.measurement import Measurement
from objslam.geometry.arrays import Array
from objslam.geometry.field import Field, skin
from objslam.geometry.meshing import unit
from objslam.geometry.transforms import apply, invert, rigid
from objslam.perception.pose.model import Model
from objslam.shapes.observation import Observation, View, observe
from objslam.tracking.free import volume as grid
from objslam.tracking.free.glimpse import Glimpse, Palette
from objslam.tracking.free.scenery import Scenery
from objslam.tracking.free.volume import Volume

VOXELS_ACROSS, SKIN_POINTS = 56, 1500
MESH_DOUBT, MAPPED_DOUBT, MAPPED_WEIGHT = 0.0002, 0.001, 3.0
GUESS_DOUBT = 0.25  # of the radius
NEW_SIDE, FULLER = 0.2, 1.4  # radians from every keyframe; times the area that such a one shows
MOST_KEYFRAMES, MOST_PRESSES, PRESS_GAP = 120, 600, 0.004


class Keyframe(NamedTuple):
    camera: str
    seen: Glimpse
    own: Array  # its cells
    observation: Observation
    T_object_camera: Array
    T_volume_depth: Array


def observed(index: int, seen: Glimpse, own: Array) -> Observation | None:
    """A pixel without depth may be hiding the object, so it gets a label of its own and does not count as empty."""
    labels = np.where(seen.pixels(own), 1, 2 * (seen.frame.depth == 0))
    found = observe(index, seen.frame, labels, 1, None)
    return found if found and found.has_depth else None


class Body:
    def __init__(self, volume: Volume, T_object_own: Array, known: Model | MapObject, learns: bool) -> None:
        self.volume, self.T_object_own, self.known, self.learns = volume, T_object_own, known, learns
        self.palette, self.keyframes, self.presses = Palette(), list[Keyframe](), list[Contact]()
        self.ground: Array | None = None  # the plane that it lay on at first, in its own frame
        self.scenery: Scenery | None = None
        self.skin, self.radius = np.empty((0, 6)), float(np.ptp(volume.bounds, axis=0).max()) / 2

    @classmethod
    def of_mesh(cls, model: Model) -> "Body":
        volume = Volume.around(model.bounds, np.ptp(model.bounds[:, 0]) / (len(model.grid) - 1))
        grid.fill(volume, model.field, np.eye(4), MESH_DOUBT, grid.MOST_WEIGHT)
        body = cls(volume, rigid(None, -model.centre), model, learns=False)
        body.refresh()
        return body

    @classmethod
    def of_object(cls, item: MapObject, measured: bool) -> "Body":
        """A shape that is not `measured` is only a guess."""
        points = skin(item.field)[0]
        box = np.array([points.min(axis=0), points.max(axis=0)])
        middle, longest = box.mean(axis=0), float(np.ptp(box, axis=0).max())
        volume = Volume.around(box - middle + grid.MARGIN * longest * np.array([[-1], [1]]), longest / VOXELS_ACROSS)
        body = cls(volume, rigid(None, -middle), item, learns=item.model is None)
        body.radius = float(np.linalg.norm(points - middle, axis=1).max())
        if not measured:
            grid.fill(volume, item.field, rigid(None, middle), GUESS_DOUBT * body.radius)
            return body
        grid.fill(volume, item.field, rigid(None, middle), MAPPED_DOUBT if body.learns else MESH_DOUBT, MAPPED_WEIGHT)
        if item.correction is not None or item.cut is not None:
            grid.correct(volume, replace(item, T_world_object=body.T_object_own).distance)
        body.refresh()
        return body

    @property
    def sure(self) -> float:
        """The doubt under which a surface counts as measured."""
        return GUESS_DOUBT * self.radius / 2

    def refresh(self) -> None:
        self.skin = grid.skin(self.volume, SKIN_POINTS)
        if len(self.skin):
            farthest = float(np.linalg.norm(self.skin[:, :3], axis=1).max())
            self.radius = max(self.radius, farthest) if self.learns else farthest
            self.volume = self.volume.holding(self.skin[:, :3]) if self.learns else self.volume

    def guess(self, field: Field, T_field_volume: Array) -> None:
        """For all that has not been measured."""
        grid.fill(self.volume, field, T_field_volume, GUESS_DOUBT * self.radius)

    def see(self, seen: Glimpse, own: Array, T_volume_depth: Array) -> None:
        grid.fuse_view(self.volume, invert(T_volume_depth), seen.cells, seen.surfels(own), seen.clear(), seen.sigma)

    def feel(self, contact: Contact, T_volume_object: Array) -> None:
        """The contact is in the object's frame."""
        if (local := contact.moved(T_volume_object)).normals is not None:
            grid.fuse_press(self.volume, local.points, local.normals, 2 * contact.sigma)
        middles = np.reshape([each.points[0] for each in self.presses], (-1, 3))
        order = np.argsort(np.linalg.norm(contact.points - contact.points.mean(axis=0), axis=1))
        if (
            len(middles) < MOST_PRESSES
            and (np.linalg.norm(middles - contact.points[order[0]], axis=1) > PRESS_GAP).all()
        ):
            normals = None if contact.normals is None else contact.normals[order]
            self.presses.append(replace(contact, points=contact.points[order], normals=normals))

    def keep(self, camera: str, seen: Glimpse, own: Array, T_object_camera: Array, T_volume_depth: Array) -> bool:
        """Whether the view has become a keyframe: it shows a new side, or much more of an old one."""
        ways = unit(np.reshape([each.T_object_camera[:3, 3] for each in self.keyframes], (-1, 3)))
        near = np.flatnonzero(ways @ unit(T_object_camera[:3, 3]) > np.cos(NEW_SIDE))
        if any(seen.area(own) < FULLER * self.keyframes[i].seen.area(self.keyframes[i].own) for i in near):
            return False
        if len(self.keyframes) >= MOST_KEYFRAMES or not (observation := observed(len(self.keyframes), seen, own)):
            return False
        self.keyframes.append(Keyframe(camera, seen, own, observation, T_object_camera, T_volume_depth))
        return True

    def views(self, offsets: dict[str, Array], most: int, tidy: bool = False) -> list[View]:
        """Keyframes in the object's frame, under each camera's offset of depth.

        `tidy` leaves out what later views saw through, which was a finger.
        """
        chosen = np.unique(np.linspace(0, len(self.keyframes) - 1, most).round().astype(int)) if self.keyframes else ()
        views = []
        for camera, seen, own, observation, T_object_camera, T_volume_depth in (self.keyframes[i] for i in chosen):
            if tidy:
                points, stray = apply(T_volume_depth, seen.points[own]), np.zeros(own.shape, np.uint8)
                stray[own] = grid.probe(self.volume, points, 0 * points).empty & (seen.points[own][:, 2] > 0)
                if stray.any():
                    observation = observed(observation.keyframe, seen, own > cv2.dilate(stray, None)) or observation
            views.append(View(observation, T_object_camera @ offsets[camera]))
        return views

    def pressed(self) -> Measurement:
        return Measurement.joined([each.measurement for each in self.presses])


def mesh_object(model: Model) -> MapObject:
    """In the mesh's frame."""
    field = model.field._replace(bounds=model.bounds + model.centre)
    return MapObject(1, "other", np.eye(4), field, stance="free", model=model.name, symmetries=model.symmetries)
