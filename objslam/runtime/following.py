"""The loop around `ObjectTracker`: frames and gels in, a run folder with the object's track out."""

import io
import json
import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from objslam.config import Config
from objslam.core.frame import Frame, Masks
from objslam.core.interrupts import deferred_signals, remembering_interrupts
from objslam.core.map_object import MapObject
from objslam.core.object_map import ObjectMap
from objslam.core.portraits import portrait
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.depth import cleaned
from objslam.io.destination import claimed, unfinished_in
from objslam.io.run_folder import add_to_run
from objslam.io.saved_run import Run
from objslam.io.sources import open_recording
from objslam.io.sources.feed import Feed
from objslam.io.sources.gels import Gels
from objslam.io.sources.hand import Hand
from objslam.io.sources.joints import Joints
from objslam.io.sources.poses import write_poses
from objslam.io.sources.source import Source
from objslam.io.sources.tactile import OpenFinger, open_fingers
from objslam.perception.pose.model import Model
from objslam.perception.world.model import WorldModel
from objslam.runtime.hand_model import Help, hand_model
from objslam.tracking.free.tracker import ObjectPose, ObjectTracker
from objslam.tracking.free.warm_up import warm_follower

Choice = Array | Callable[[Frame], Array] | None  # the first frame's mask, or what makes it


class Tracked(NamedTuple):
    poses: list[ObjectPose]  # as each was known at its frame
    run: Run  # its map has the one object, at its last pose


def _texts(poses: list[ObjectPose]) -> dict[str, str]:
    write_poses(lines := io.StringIO(), np.array([x.time for x in poses]), np.array([x.T_world_object for x in poses]))
    rows = (
        {
            "time": each.time,
            "state": each.state,
            "covariance": [[float(f"{x:.5g}") for x in row] for row in each.covariance],
        }
        for each in poses
    )
    return {"track.txt": lines.getvalue(), "track.jsonl": "".join(json.dumps(row) + "\n" for row in rows)}


def _run_of(tracker: ObjectTracker, last: Frame, cameras: dict[float, Array], config: Config) -> Run:
    """Its one keyframe is the last frame, so that picture and map agree."""
    start, item, mask = time.perf_counter(), tracker.finish(), tracker.mask
    if not item.portraits and mask.any():
        item = replace(item, portraits=(portrait(last.colour, mask),))
    item = replace(item, floor=None, rests_on=(), carries=(), support=None, earlier_views=None, stance="free")
    masks, depth = (
        Masks(item.id * mask, {item.id: item.category}),
        cleaned(last.depth.astype(np.float32), config.max_depth),
    )
    keyframe = replace(last, depth=depth, masks=masks, T_world_camera=cameras[last.time])
    seconds = {"tracking": 0.0, "mapping": 0.0, "finishing": time.perf_counter() - start}
    path, anchored = (np.array(list(cameras)), np.array(list(cameras.values()))), last.T_world_camera is not None
    return Run(ObjectMap((item,)), *path, [keyframe], 0, [], seconds, anchored, 0.0, config, "frames", False, 0.0)


def track(
    source: Path | str | Iterable[Frame],
    out: Path | str,
    known: Model | MapObject | None = None,
    config: Config = Config(),
    overwrite: bool = False,
    *,
    mask: Choice = None,
    tactile: Path | str | Sequence[OpenFinger] = (),
    hand: Hand | None = None,
    world_model: WorldModel | None = None,
    contacts: Path | str | Joints | None = None,
    on_pose: Callable[[ObjectPose], object] = lambda pose: None,
    stop: threading.Event | None = None,
) -> Tracked:
    """Follow one object through a camera's or a recording's frames, into the run folder `out`.

    Ctrl-C, SIGTERM or `stop` ends it early. If anything fails, the track so far is saved before the error is raised.
    """
    frames = open_recording(source) if isinstance(source, Path | str) else source
    opened, out, stop = frames if isinstance(frames, Source) else None, Path(out), stop or threading.Event()
    is_live, origin, posed = bool(opened and opened.is_live), opened.path if opened else out, opened and opened.poses
    config = config.model_copy(update={"real_time": config.real_time or is_live})
    tracker, poses, cameras = ObjectTracker(known, config), list[ObjectPose](), dict[float, Array]()
    if hand and opened:
        hand.check(opened.times)
    helper = hand_model(hand, world_model, contacts, opened.times if opened else None)
    with remembering_interrupts(), claimed(out, overwrite, opened.path if opened else None), ExitStack() as stack:
        fingers = (
            open_fingers(Path(tactile), hand.link if hand else None) if isinstance(tactile, Path | str) else tactile
        )
        gels, unfinished = stack.enter_context(closing(Gels(fingers))), stack.enter_context(unfinished_in(out))
        warm_follower()
        feed = Feed(frames, not is_live, stop) if config.real_time else None
        stack.enter_context(deferred_signals(stop))
        start, tracking, unposed, last, error = 0.0, 0.0, 0, None, None
        try:
            for frame in feed or frames:
                if posed and frame.T_world_camera is None:  # its world would be another
                    unposed += 1
                    continue
                first = (mask(frame) if callable(mask) else mask) if last is None else None
                shown, told, guessed = helper.helped(frame) if helper else Help(frame)
                shown, readings, began = (
                    hand.masked(shown) if hand else shown,
                    gels.until(frame.time),
                    time.perf_counter(),
                )
                poses.append(tracker.process(shown, readings, first, told, guessed))
                cameras[frame.time] = np.eye(4) if frame.T_world_camera is None else frame.T_world_camera
                start, tracking = (
                    (start, tracking + time.perf_counter() - began) if last else (time.perf_counter(), 0.0)
                )
                last = frame
                on_pose(poses[-1])
                if stop.is_set():
                    break
        except Exception as failure:
            error = failure
        seconds, error = time.perf_counter() - start, error or (feed.error if feed else None)
        if last is None:
            raise error or InputError(f"{origin}: stopped before its first frame, so nothing was saved")
        cut_short = error is not None or (stop.is_set() and not config.real_time)
        run = _run_of(tracker, last, cameras, config)
        run = replace(
            run,
            source=origin.resolve().name,
            interrupted=stop.is_set() or cut_short,
            loop_seconds=seconds,
            seconds=run.seconds | {"tracking": tracking},
            skipped=unposed + (len(opened.skipped) if opened else 0),
            dropped=feed.dropped if feed else 0,
            folder=(folder := unfinished if cut_short else out),
        )
        run.save(folder, overwrite=True)
        add_to_run(folder, _texts(poses))
    if error:
        raise error
    if fingers and not tracker.was_felt:
        logging.getLogger("objslam").warning(
            "No gel touched the object; check that their clock and world are the camera's."
        )
    return Tracked(poses, run)
