"""A free object's first frame."""

import cv2
import numpy as np

from objslam.config import Config
from objslam.core.frame import Frame, Masks
from objslam.core.map_object import MapObject
from objslam.core.measurement import NOTHING
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.depth import NEAREST
from objslam.geometry.painted import PLAIN, Painted
from objslam.geometry.planes import transform_plane
from objslam.geometry.transforms import apply, invert, rigid
from objslam.perception.pose.estimator import Pose, PoseEstimator
from objslam.perception.pose.model import Model, onboard
from objslam.shapes.observation import View
from objslam.shapes.renderer import render_scene
from objslam.shapes.sculpting import sculpted
from objslam.tracking.free import finding
from objslam.tracking.free.body import Body, observed
from objslam.tracking.free.glimpse import Glimpse, around_mask
from objslam.tracking.free.scenery import Scenery
from objslam.tracking.free.sight import learn_colours

LEAST_PIXELS, STEP, LEAST_SCORE = 60, 4, 0.05
TOO_LITTLE = "the first mask has too little depth on it; start from a frame that shows more of the object"


def only_mask(masks: Masks | None) -> Array | None:
    labels = [] if masks is None else np.unique(masks.labels[masks.labels > 0]).tolist()
    if len(labels) > 1:
        raise InputError(
            f"the first frame has masks {', '.join(map(str, labels))}; say with --label which one is the object"
        )
    return masks.labels > 0 if masks and labels else None


def _mask_of(item: MapObject, frame: Frame, T_world_camera: Array) -> Array:
    """The pixels whose depth is about the object's."""
    depth = render_scene([(item.field, invert(item.T_world_object) @ T_world_camera)], frame.camera.subsampled(STEP))[0]
    depth = cv2.resize(depth, frame.camera[4:], interpolation=cv2.INTER_NEAREST)
    return (depth > 0) & (np.abs(frame.depth - depth) < 4 * frame.sensor.sigma(depth) + 0.1 * np.ptp(item.field.bounds))


def _colours(body: Body, seen: Glimpse, own: Array, centre: Array) -> None:
    near = seen.steady & (np.linalg.norm(seen.points - centre, axis=2) < 2 * body.radius)
    learn_colours(body, seen, own, near, ~own)


def _estimated(model: Model, frame: Frame, mask: Array, config: Config) -> Pose:
    """From the rotation grid, since the network would take longer to load than a short recording lasts."""
    if found := PoseEstimator(config.model_copy(update={"pose_proposals": "grid"})).estimate(model, frame, mask):
        return found
    raise InputError(TOO_LITTLE)


def first_sight(
    known: Model | MapObject | None, frame: Frame, mask: Array | None, config: Config
) -> tuple[Body, Array]:
    """And T_world_object. The frame has a pose."""
    T_world_camera = frame.T_world_camera
    assert T_world_camera is not None
    mask = only_mask(frame.masks) if mask is None else np.ascontiguousarray(mask) != 0
    if in_place := mask is None:
        if not isinstance(known, MapObject):
            raise InputError("nothing says which object to follow; give the first frame a mask of it")
        mask = _mask_of(known, frame, T_world_camera)
    assert mask is not None
    if mask.shape != frame.depth.shape:
        raise InputError(f"the mask has shape {mask.shape}; give it the depth's shape, {frame.depth.shape}")
    if np.count_nonzero(frame.depth[mask] > NEAREST) < LEAST_PIXELS:
        raise InputError(
            "the first frame does not show the object where the map has it; give a mask" if in_place else TOO_LITTLE
        )
    seen, own = around_mask(frame, mask, config.max_depth)
    scenery = Scenery.of(frame, mask, config.max_depth)
    own &= ~scenery.is_support(seen, T_world_camera)
    if (observation := observed(0, seen, own)) is None:
        raise InputError(TOO_LITTLE)
    centre = np.median(observation.points, axis=0)
    if isinstance(known, Model):
        _colours(body := Body.of_mesh(known), seen, own, centre)
        return body, T_world_camera @ _estimated(known, frame, mask, config).T_camera_mesh @ invert(body.T_object_own)
    if known is not None:
        _colours(body := Body.of_object(known, measured=True), seen, own, centre)
        body.scenery, T_mapped = scenery, body.T_object_own @ invert(known.T_world_object) @ T_world_camera
        if (T := T_mapped if in_place else finding.placed(body, seen, own, T_mapped, widely=False)) is not None:
            return body, T_world_camera @ invert(T)
        mesh, colours = known.mesh, known.surface.colours
        paint = np.full(mesh.vertices.shape, PLAIN) if colours is None else colours
        found = _estimated(onboard(Painted(mesh, paint.astype(np.float32)), known.name), frame, mask, config)
        if found.fit < LEAST_SCORE:
            raise InputError(f"the first mask does not fit object {known.id} of the map; name the one that it shows")
        return body, T_world_camera @ found.T_camera_mesh @ invert(body.T_object_own)
    # Its own frame has the world's axes, and its origin on what is seen of it.
    T_world_own = rigid(None, apply(T_world_camera, centre))
    T_own_camera = invert(T_world_own) @ T_world_camera
    ground = scenery.under(apply(T_world_camera, observation.points))
    ground = None if ground is None else transform_plane(invert(T_world_own), ground)
    body = Body.of_object(sculpted([View(observation, T_own_camera)], NOTHING, ground, config, False), measured=False)
    _colours(body, seen, own, centre)
    body.scenery, body.ground = scenery, ground
    inner = cv2.erode(own.view(np.uint8), None).view(bool) & (
        np.linalg.norm(seen.points - centre, axis=2) < 2 * body.radius
    )
    for _ in range(2):  # it is all there is to go by
        body.see(seen, inner, body.T_object_own @ T_own_camera)
    body.refresh()
    return body, T_world_own @ invert(body.T_object_own)
