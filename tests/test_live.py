"""The live path, driven by a recording. Nothing here depends on how fast the machine is."""

import json
import resource
import signal
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from browser import PATIENCE, chromium, line_with, page_in, reads, started
from recorders import write_realsense
from test_realsense import no_camera

from objslam import InputError, ObjectMap, Run, open_recording
from objslam.io.sources.feed import Feed
from objslam.lab.evaluation.shapes import is_whole

APP = Path(__file__).parents[1] / "apps/live_slam.py"
SMALL = {"width": 900, "height": 500}


@pytest.fixture(scope="module")
def playback(scan, tmp_path_factory):
    """To and fro for longer than any test waits."""
    frames = [replace(scan[1][abs(i % 24 - 12)], time=i * 0.35) for i in range(240)]
    return write_realsense(tmp_path_factory.mktemp("playback") / "scan.db3", frames)


def wait_for_objects(folder, process):
    deadline = time.monotonic() + PATIENCE
    while not (folder / "map.json").exists() or len(ObjectMap.load(folder).objects) < 4:
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.1)


def test_a_slow_reader_gets_the_newest_frame(scan):
    released = threading.Event()

    def camera():
        yield scan[1][0]
        released.wait()
        yield from scan[1][1:5]
        ended.set()
        raise InputError("unplugged")

    ended, feed, got = threading.Event(), Feed(camera(), False, threading.Event()), []
    for frame in feed:
        got.append(frame)
        released.set()
        ended.wait()
    assert (
        [frame.time for frame in got] == [0, scan[1][4].time] and feed.dropped == 3 and "unplugged" in str(feed.error)
    )


@no_camera
def test_with_no_camera_it_offers_the_demo(tmp_path):
    with started(APP, "--out", tmp_path / "out") as process:
        assert "no RealSense" in line_with("objslam demo", process) and process.wait() == 1
    assert not (tmp_path / "out").exists()


@no_camera
def test_the_doctor_gives_a_cure_for_the_missing_camera():
    with started("-m", "objslam", "doctor") as process:
        verdicts = [line.split()[0] for line in process.stdout if line.startswith(("ok", "FAILED"))]
        assert verdicts == ["ok", "ok", "ok", "FAILED"] and process.wait() == 1


def test_a_live_run_can_be_watched_loaded_and_ended_by_sigterm(playback, tmp_path):
    out, record = tmp_path / "out", tmp_path / "again.db3"
    with started(APP, "--playback", playback, "--out", out, "--record", record, "--view") as process:
        url = line_with("viewer is at", process).split()[-1]
        assert url.startswith("http://127.0.0.1:")
        wait_for_objects(out, process)
        with chromium() as browser, page_in(browser, url, SMALL) as page:
            reads(page, "#headline", "Tracking, residual")
            reads(page, "figcaption", "masks")
        process.send_signal(signal.SIGTERM)
        while process.poll() is None:
            assert len(ObjectMap.load(out).objects) == 4
        assert process.returncode == 0, process.stdout.read()
    saved = Run.load(out)
    assert sorted(item.category for item in saved.map.objects) == ["bottle", "bowl", "can", "mug"]
    assert all(is_whole(item.mesh) for item in saved.map.objects) and (out / "report.html").exists()
    assert "checkpoint" not in json.loads((out / "map.json").read_text()) and not (out / ".checkpoints").exists()
    assert np.isin(saved.times.round(4), np.round([frame.time for frame in open_recording(record)], 4)).all()


def test_the_last_checkpoint_survives_a_full_disk_and_sigkill(playback, tmp_path):
    with started(APP, "--playback", playback, "--out", tmp_path, "--detector", "depth") as process:
        wait_for_objects(tmp_path, process)
        for child in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
            resource.prlimit(int(child), resource.RLIMIT_FSIZE, (20_000, 20_000))
        line_with("No checkpoint was saved", process)
    saved = Run.load(tmp_path)
    assert len(saved.map.objects) == 4 and all(is_whole(item.mesh) for item in saved.map.objects)
    assert all(any(item.id in frame.masks.categories for frame in saved.keyframes) for item in saved.map.objects)
    assert len(np.loadtxt(tmp_path / "trajectory.txt", ndmin=2)) == len(saved.times)


def test_the_save_button_writes_the_map_so_far(posed, tmp_path, caplog):
    from objslam import Address, Config, run

    def frames():
        with chromium() as browser, page_in(browser, caplog.text.split()[-1], SMALL) as page:
            for i in range(10_000):
                yield replace(posed[1][0], time=i / 30)
                if i == 60:
                    assert not (tmp_path / "map.json").exists()
                time.sleep(0.02)
                if i > 60 and i % 20 == 0:
                    page.get_by_role("button", name="Save map").click()
                if (tmp_path / "map.json").exists() and len(ObjectMap.load(tmp_path).objects) == 2:
                    return reads(page, "#saved", "Saved 2 objects in")

    caplog.set_level("INFO", "objslam")
    assert run(frames(), tmp_path, Config(code_only=True), view=Address()).stats["frames"] < 10_000


def test_readers_never_see_half_of_a_run_that_is_replaced(saved):
    (folder, whole), stop = saved, threading.Event()
    halves = [replace(whole, map=replace(whole.map, objects=(replace(item, id=1),))) for item in whole.map.objects]
    sizes = {run.map.objects[0].category: len(run.map.objects[0].mesh.vertices) for run in halves}
    halves[0].save(folder, overwrite=True)

    def rewrite():
        for i in range(8):
            halves[i % 2].save(folder, overwrite=True)
        stop.set()

    threading.Thread(target=rewrite).start()
    while not stop.is_set():
        (item,) = ObjectMap.load(folder).objects
        assert len(item.mesh.vertices) == sizes[item.category]
