import json
import os
import re
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from helpers import MM, ROOT, objslam

from objslam import Config, InputError, ObjectMap, Origin, Run, Space, add_touches, open_recording, run
from objslam.io.sources.touches import write_touches
from objslam.lab.simulation.finger import Finger

QUICK = Config(mapper_process=False, code_only=True)


def test_the_command_writes_the_whole_run_folder(posed, source, tmp_path):
    write_touches(tmp_path / "touches.csv", Finger(posed[0], 0).behind(3))
    out = tmp_path / "a run ü"
    done = objslam(source, "--out", out, "--touches", tmp_path / "touches.csv", program=[ROOT / "apps/replay.py"])
    assert done.returncode == 0 and "Presses: 3, of which 0" in done.stdout, done.stderr
    assert np.allclose(np.loadtxt(out / "trajectory.txt")[:, 1:4], posed[0].poses[:, :3, 3], atol=1.5 * MM)
    stats, document = (json.loads((out / name).read_text()) for name in ("stats.json", "map.json"))
    assert stats["frames"] == 3 and 0 < stats["tracking_seconds"] < stats["loop_seconds"]
    assert sorted(entry["category"] for entry in document["objects"]) == ["mug", "other"]
    for entry in document["objects"]:
        R = np.array(entry["T_world_object"])[:3, :3]
        assert np.allclose(R @ R.T, np.eye(3)) and trimesh.load_mesh(out / entry["mesh"], process=False).is_watertight
        assert len(entry.get("code", [0] * 16)) == 16 and ("code" in entry) == (entry["category"] == "mug")
    assert Config.load(out / "config.json").detector == "masks"
    assert len(list(open_recording(out / "keyframes"))) == 3
    assert all(
        link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', (out / "report.html").read_text())
    )


def test_bad_input_ends_the_command_with_one_line(source, tmp_path):
    (source / "cam_K.txt").unlink()
    done = objslam("run", source, "--out", tmp_path / "out")
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "cam_K.txt" in done.stderr
    assert not (tmp_path / "out").exists()


def test_touches_without_poses_are_refused_before_mapping(posed, source, tmp_path):
    (source / "poses.txt").unlink()
    with pytest.raises(InputError, match="--poses"):
        run(source, tmp_path / "out", QUICK, Finger(posed[0], 0).behind(1))


def test_a_loaded_map_answers_like_the_one_that_was_saved(saved):
    (folder, result), rng = saved, np.random.default_rng(0)
    for before, after in zip(result.map.objects, ObjectMap.load(folder).objects, strict=True):
        points = before.world_mesh.vertices[::50]
        assert np.median(np.abs(after.distance(points))) < 0.2 * MM
        points = points + rng.normal(0, 5 * MM, points.shape)
        assert np.allclose(after.distance(points), before.distance(points), atol=1e-6)
        assert np.array_equal(after.surface.origin, before.surface.origin)
        assert np.allclose(after.surface.sigma, before.surface.sigma)


def test_a_saved_mesh_has_the_colours_that_were_seen(saved):
    run = Run.load(saved[0])
    (frame,) = run.keyframes
    for item in run.map.objects:
        vertices = item.world_mesh.vertices
        seen = frame.sight(vertices, frame.T_world_camera, 0.0)
        shown = seen.on & (item.surface.origin == Origin.SEEN)
        photographed = frame.colour[seen.v, seen.u][shown].astype(float)
        plain = np.abs(photographed - np.median(photographed, axis=0)).mean()
        assert np.abs(photographed - item.surface.colours[shown]).mean() < 0.8 * plain


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format_version": 2', '"format_version": 99', "newer"),
        ("objects/1.ply", "../1.ply", "outside"),
        ("[", "", "whole"),
    ],
)
def test_a_map_that_cannot_be_loaded_says_why(old, new, cause, saved):
    path = saved[0] / "map.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        ObjectMap.load(saved[0])


def test_overwriting_removes_only_what_a_run_wrote(source, saved):
    folder = saved[0]
    (folder / "notes.txt").write_text("mine")
    (folder / "objects/mine.ply").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        run(source, folder, QUICK)
    run(source, folder, QUICK.model_copy(update={"max_object_range": 0.1}), overwrite=True)
    assert [path.name for path in (folder / "objects").iterdir()] == ["mine.ply"]
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_users_file_with_a_runs_name_is_not_overwritten(source, tmp_path):
    (tmp_path / "config.json").write_text("mine")
    with pytest.raises(InputError, match="no earlier run wrote it"):
        run(source, tmp_path, QUICK, overwrite=True)
    assert (tmp_path / "config.json").read_text() == "mine"


def test_a_failed_run_leaves_the_earlier_one(source, saved):
    before = (saved[0] / "map.json").read_bytes()
    (source / "masks/000002.json").write_text("?")
    with pytest.raises(InputError):
        run(source, saved[0], QUICK, overwrite=True)
    assert (saved[0] / "map.json").read_bytes() == before and len(ObjectMap.load(saved[0]).objects) == 2
    assert len(Run.load(saved[0] / "unfinished").times) == 2


def test_a_corrupt_frame_is_skipped_and_counted(source, tmp_path):
    path = source / "depth/000001.png"
    path.write_bytes(path.read_bytes()[:200])
    stats = run(source, tmp_path / "out", QUICK).stats
    assert (stats["tracked"], stats["skipped"], stats["objects"]) == (2, 1, 2)


def test_ctrl_c_saves_the_map_so_far(posed, tmp_path):
    def frames():
        yield posed[1][0]
        os.kill(os.getpid(), signal.SIGINT)
        yield from posed[1][1:]

    stats = run(frames(), tmp_path, QUICK).stats
    assert stats["interrupted"] and stats["frames"] == 2 and len(ObjectMap.load(tmp_path).objects) == 2


def test_a_sources_name_stays_text_in_the_report(source, tmp_path):
    run(source.rename(tmp_path / "<img src=x> & co"), tmp_path / "out", QUICK)
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;img src=x&gt; &amp; co" in page and "<img src=x>" not in page


def test_a_run_saved_by_the_first_release_opens_whole(tmp_path):
    shutil.unpack_archive(ROOT / "tests/data/run_version_1.tar.xz", tmp_path, filter="data")
    saved = Run.load(tmp_path)
    (can,) = saved.map.objects
    assert (can.category, can.model, len(can.code), len(saved.keyframes), len(saved.presses)) == ("can", None, 16, 1, 2)
    assert can.correction is not None and np.abs(can.distance(can.world_mesh.vertices)).max() < MM
    assert saved.grasps()[0].object_id == can.id
    (support,) = saved.map.supports
    assert np.allclose(support.plane, json.loads((tmp_path / "map.json").read_text())["support_plane"])
    assert can.rests_on == (0,) and can.support == 0 and len(can.portraits) == 1
    assert saved.map.background.space(can.T_world_object[None, :3, 3] + [0, 0, 0.2]) == Space.UNKNOWN
    frames = [replace(saved.keyframes[0], time=saved.keyframes[0].time + 1)]
    resumed = run(frames, tmp_path / "resumed", QUICK, resume=tmp_path).map
    assert [item.id for item in resumed.objects] == [can.id] and len(resumed.background.points) > 1000
    assert np.abs(resumed.distance(can.world_mesh.vertices)).mean() < MM
    assert len(add_touches(tmp_path, []).map.objects) == 1
