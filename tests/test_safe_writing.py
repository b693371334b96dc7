"""Whatever goes wrong, no finished map and no file of the user's is lost."""

import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import command, objslam

from objslam import Config, InputError, ObjectMap, Run, add_touches, run
from objslam.io.sources.touches import write_touches
from objslam.lab.simulation.finger import Finger

QUICK = Config(mapper_process=False, code_only=True)
LIVE = Config(mapper_process=False, code_only=True, real_time=True)
SWALLOWING_IMPORT = """
import signal, sys
class Library:
    def find_spec(self, name, *_):
        if name == "{}":
            try:
                signal.raise_signal(signal.SIGINT)
            except BaseException:
                pass
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Library())
from objslam.__main__ import main
main()
"""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def is_intact(before):
    return all(path.exists() and path.read_bytes() == data for path, data in before.items())


def children():
    return {int(pid) for path in Path("/proc/self/task").glob("*/children") for pid in path.read_text().split()}


@contextmanager
def full_disk(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_live_run_replaces_the_earlier_map_only_when_it_is_finished(posed, saved):
    folder, stop, kept = saved[0], threading.Event(), []
    command("grasps", folder, "--count", 1)
    before = contents(folder)

    def camera():
        for i in range(2400):
            yield replace(posed[1][1], time=i / 10)

    def watch(slam):
        if not is_intact(before) or ((folder / "unfinished/map.json").exists() and slam.map.objects):
            kept.append(is_intact(before))
            stop.set()

    done = run(camera(), folder, LIVE, overwrite=True, on_frame=watch, stop=stop)
    assert kept == [True] and len(Run.load(folder).times) == len(done.times) > 1
    assert not any((folder / name).exists() for name in ("unfinished", ".checkpoints", "grasps.json"))


def test_a_live_run_stopped_before_any_object_keeps_the_earlier_map(posed, saved):
    before, stop, blind = contents(saved[0]), threading.Event(), LIVE.model_copy(update={"max_object_range": 0.1})
    run(posed[1], saved[0], blind, overwrite=True, on_frame=lambda slam: stop.set(), stop=stop)
    assert is_intact(before) and not ObjectMap.load(saved[0] / "unfinished").objects


def test_each_interrupted_replay_is_kept_beside_the_earlier_map(posed, saved):
    for name in ("unfinished", "unfinished-2"):
        before = contents(saved[0])
        done = run(posed[1], saved[0], QUICK, overwrite=True, on_frame=lambda _: signal.raise_signal(signal.SIGINT))
        assert is_intact(before) and done.folder == saved[0] / name
        assert Run.load(done.folder).interrupted and len(ObjectMap.load(done.folder).objects) == 2


@pytest.mark.parametrize("module", ["typer", "objslam.io.saved_run"])
def test_ctrl_c_that_an_import_swallows_still_ends_the_command(module, source, saved):
    before = contents(saved[0])
    done = objslam("run", source, "--out", saved[0], "--overwrite", program=["-c", SWALLOWING_IMPORT.format(module)])
    assert contents(saved[0]) == before and done.returncode in (130, -signal.SIGINT)


def test_ctrl_c_that_is_swallowed_while_loading_still_ends_the_call(posed, saved):
    def swallow(stage, frames):
        with suppress(KeyboardInterrupt):
            if stage == "Loading":
                signal.raise_signal(signal.SIGINT)

    before, handler = contents(saved[0]), signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        run(posed[1], saved[0], QUICK, overwrite=True, progress=swallow)
    signal.signal(signal.SIGINT, handler)
    assert contents(saved[0]) == before
    add_touches(saved[0], [])


def test_a_users_files_among_the_checkpoints_stay(saved):
    folder, result = saved
    ours = result.save_checkpoint(folder, None)
    mine = [folder / ".checkpoints" / name for name in ("model.pt", "1000/config.json", "best/map.json")]
    for path in (mine := [*mine, ours / "notes.txt"]):
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    for _ in range(2):
        result.save_checkpoint(folder, None)
    result.save(folder, overwrite=True)
    assert contents(folder / ".checkpoints") == dict.fromkeys(mine, b"mine")


def test_a_checkpoint_leaves_nothing_of_another_map_beside_it(saved):
    command("grasps", saved[0], "--count", 1)
    saved[1].save_checkpoint(saved[0], None)
    names = {".checkpoints", "config.json", "map.json", "stats.json", "trajectory.txt", "written.txt"}
    assert {path.name for path in saved[0].iterdir()} == names and len(Run.load(saved[0]).map.objects) == 2


def test_of_two_touch_commands_at_once_none_succeeds_and_loses_its_presses(posed, saved, tmp_path):
    calls = []
    for index in range(2):
        write_touches(path := tmp_path / f"{index}.csv", Finger(posed[0], index).behind(2))
        arguments = [sys.executable, "-m", "objslam", "touch", "add", saved[0], path]
        calls.append(subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True))
    errors = [text for call in calls if (text := call.communicate()[1]) and call.returncode]
    assert len(errors) < 2 and len(Run.load(saved[0]).presses) == 2 * (2 - len(errors))
    assert all("another objslam" in text and text.count("\n") == 1 for text in errors)


def test_a_folder_that_a_run_is_writing_refuses_other_writers(posed, source, saved, tmp_path):
    folder, refusals = saved[0], []
    write_touches(touches := tmp_path / "touches.csv", Finger(posed[0], 0).behind(1))

    def others(slam):
        for each in (
            ["grasps", folder],
            ["touch", "add", folder, touches],
            ["run", source, "--overwrite", "--out", folder],
        ):
            refusals.append("another objslam" in objslam(*each).stderr)
        command("grasps", folder, "--count", 1, "--out", tmp_path / "grasps.json")

    run(posed[1][:1], folder, QUICK, overwrite=True, on_frame=others)
    assert refusals == [True] * 3 and json.loads((tmp_path / "grasps.json").read_text())["objects"]


def test_a_truncated_mask_file_on_the_last_frame_keeps_the_frames_before(source, tmp_path):
    (source / "masks/000002.json").write_text('{"1": "mu')
    done = objslam("run", source, "--out", tmp_path / "out")
    assert done.returncode == 1 and "000002.json" in done.stderr and "Saved the map so far" in done.stderr
    kept = Run.load(tmp_path / "out")
    assert kept.interrupted and len(kept.times) == 2 and len(kept.map.objects) == 2


@pytest.mark.parametrize("delay", [0, 45])
def test_what_a_dead_mapper_had_answered_is_saved(delay, posed, tmp_path):
    others = children()

    def kill(slam):
        if len(slam.history.tracks) == 2:
            while "add" not in slam._mapper.worker.seconds:  # until it has answered for the first keyframe
                time.sleep(0.1)
            (mapper,) = children() - others
            os.kill(mapper, signal.SIGKILL)

    with pytest.raises(RuntimeError, match="signal 9"):
        run(posed[1], tmp_path, Config(code_only=True, mapper_delay=delay, detector="masks"), on_frame=kill)
    kept = Run.load(tmp_path)
    assert kept.interrupted and len(kept.times) >= 2 and len(kept.map.objects) == 2


def test_a_failed_write_of_grasps_keeps_the_old_file(saved, tmp_path):
    (out := tmp_path / "grasps.json").write_text("old")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="make room"), full_disk(100):
        command("grasps", saved[0], "--out", out, "--overwrite")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("part", ["report.html", "objects/1.safetensors", "objects/1.ply", "keyframes/rgb/000000.png"])
def test_a_full_disk_is_one_line_and_keeps_the_run(part, saved):
    before = contents(saved[0])
    with pytest.raises(InputError, match="room"), full_disk(len(before[saved[0] / part]) // 2):
        saved[1].save(saved[0], overwrite=True)
    assert contents(saved[0]) == before


def test_a_full_disk_ends_any_command_with_one_line(tmp_path):
    limited = (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50)); import objslam.__main__ as m; m.main()"
    )
    arguments = "--objects", 1, "--frames", 1, "--width", 160, "--renderer", "builtin"
    done = objslam("simulate", "--out", tmp_path, *arguments, program=["-B", "-c", limited])
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "room" in done.stderr, done.stderr


def test_a_resumed_run_keeps_the_saved_workspace_unless_it_is_given_another(posed, source, tmp_path):
    middle = posed[0].objects[0].mesh.vertices.mean(axis=0)
    box, first = (*(middle - 0.05).tolist(), *(middle + 0.05).tolist()), tmp_path / "first"

    result = run(posed[1][:1], first, QUICK.overridden({"workspace": box, "gripper": "robotiq-2f-85"}))
    replace(result, config=result.config.overridden({"gripper_mask": tmp_path / "gone.png"})).save(
        first, overwrite=True
    )
    command("run", source, "--resume", first, "--out", tmp_path / "second", "--code-only")
    second = Run.load(tmp_path / "second")
    assert second.config.workspace == box and [item.category for item in second.map.objects] == ["mug"]
    assert second.config.gripper == result.config.gripper and second.config.gripper_mask is None
    everywhere = QUICK.model_copy(update={"workspace": None})
    assert len(run(source, tmp_path / "third", everywhere, resume=first).map.objects) == 2
