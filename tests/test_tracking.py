from dataclasses import replace

import numpy as np
import pytest
from helpers import MM, mapped, scored

from objslam import Config, InputError, Slam
from objslam.core.frame import Frame, Timing
from objslam.core.snapshot import Snapshot
from objslam.geometry.camera import Camera
from objslam.geometry.transforms import about_z, exp
from objslam.lab.simulation.simulator import Simulator
from objslam.lab.simulation.stage import Stage, around, block
from objslam.tracking.shutter import frozen
from objslam.tracking.tracker import Tracker


def test_it_tracks_with_no_object_in_the_map(scan):
    simulator, frames = scan
    result = mapped([replace(frame, masks=None) for frame in frames], detector="masks")
    assert not result.map.objects and not result.lost
    assert scored(simulator, result).trajectory.ate < 0.8 * MM


def test_rotations_stay_orthonormal_over_a_thousand_corrections(scan):
    tracker = Tracker(Config())
    for frame in scan[1][::8]:
        tracker.track(frame)
    assert len(tracker.T_world_keyframes) > 2
    for _ in range(1000):
        tracker.adopt(Snapshot(tracker.T_world_keyframes[1:2] @ about_z(0.01)))
        tracker.T_world_keyframes = tracker.T_world_keyframes[::-1].copy()
    rotations = tracker.T_world_keyframes[:, :3, :3]
    assert np.abs(rotations @ rotations.transpose(0, 2, 1) - np.eye(3)).max() < 1e-9


def test_objects_alone_are_enough(scan):
    simulator, frames = scan
    result = mapped(frames, objects_only=True, code_only=True)
    assert not result.lost and scored(simulator, result).trajectory.ate < 4 * MM


def test_a_plain_table_is_tracked(scan):
    simulator = Simulator(scan[0].spec.model_copy(update={"textured_table": False, "frames": 24, "sweep_degrees": 50}))
    result = mapped(simulator, code_only=True)
    assert not result.lost and scored(simulator, result).trajectory.ate < 2 * MM


def test_a_frame_without_depth_is_lost_and_tracking_goes_on(scan):
    simulator, frames = scan[0], scan[1][:10]
    frames[4] = replace(frames[4], depth=np.full_like(frames[4].depth, np.nan))
    result = mapped(frames, code_only=True)
    assert result.lost == 1 and frames[4].time not in result.times
    assert scored(simulator, result).trajectory.ate < MM


def test_a_frame_of_another_scene_gets_no_pose(scan, posed):
    with Slam(Config(mapper_process=False, code_only=True)) as slam:
        assert slam.process(scan[1][0]) is not None
        assert slam.process(replace(posed[1][1], time=0.01, T_world_camera=None)) is None
        assert slam.process(scan[1][1]) is not None


def test_frames_out_of_order_are_refused(scan):
    with pytest.raises(InputError, match="time order"):
        mapped([scan[1][1], scan[1][0]])


def test_late_depth_and_a_rolling_shutter_are_undone():
    camera, rows = Camera(100.0, 100.0, 40.0, 30.0, 80, 60), np.arange(60)[:, None] / 60 - 0.5
    wall = (1 - 0.5 * (0.01 + 0.03 * rows) * np.ones(80)).astype(np.float32)  # approached at half a metre a second
    frame = Frame(0.0, np.zeros((60, 80, 3), np.uint8), wall, camera, timing=Timing(0.01, 0.03, 0.0))
    depth = frozen(frame, np.array([0, 0, 0, 0, 0, 0.5])).depth
    assert np.abs(depth[2:-2, 2:-2] - 1).max() < 0.3 * MM


@pytest.mark.parametrize("readout", [0.0, 0.025])
def test_a_shutters_readout_is_measured_from_a_shaken_video(readout):
    stage, things, bands = Stage(width=320), [block((0.1, 0.1, 0.1), (0, 0, 0))], 6
    tracker = Tracker(Config())

    def shot(time):
        turns = 0.16 * np.sin(time * np.array([7.0, 9, 5]))
        return stage.shoot(things, around(0) @ exp(np.r_[turns, 0, 0, 0]), posed=False)

    for time in np.arange(24) / 30:
        parts = [shot(time + readout * ((k + 0.5) / bands - 0.5)) for k in range(bands if readout else 1)]
        colour, depth = (
            np.vstack([np.array_split(getattr(each, name), len(parts))[k] for k, each in enumerate(parts)])
            for name in ("colour", "depth")
        )
        frame, velocity = tracker.timed(Frame(time, colour, depth, parts[0].camera))
        assert tracker.track(frozen(frame, velocity))[0]
    assert frame.timing.colour_readout == pytest.approx(readout, rel=0.3, abs=1e-9)
    assert frame.timing.depth_readout < readout + 0.01
