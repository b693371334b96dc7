"""The viewer and the report, in a real browser."""

import base64
import http.client
import json
import os
import shutil
import signal
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import combinations, count, takewhile
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest
from browser import PATIENCE, PHONE, chromium, line_with, page_in, pixels, reads, share_of, started

from objslam import Address, Config, Contact, InputError, Masks, ObjectMap, Origin, Run, run
from objslam.frontends.viewer import Viewer
from objslam.geometry.transforms import rigid
from objslam.io.pictures import BY_ERROR, BY_ORIGIN, overlay
from objslam.io.report import report
from objslam.io.sources import tactile
from objslam.io.sources.poses import PoseLog, write_poses
from objslam.runtime.display import Standing

HOSTILE = "<img src=x> *a*"
GUESSED, SEEN, _ = BY_ORIGIN.colours


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def mapped(_saved):
    """A mug and a box from one view."""
    return _saved[1]


@contextmanager
def shown(browser, result, save=None, **size):
    with closing(Viewer("127.0.0.1", 0, save)) as viewer:
        viewer.show_run(result)
        viewer.show_standing(Standing("well", "Saved map"))
        with page_in(browser, viewer.url, **size) as page:
            page.wait_for_selector("canvas[data-drawn]")
            yield page, viewer


@contextmanager
def redrawn(page):
    before = page.get_attribute("canvas", "data-drawn")
    yield
    page.wait_for_selector(f'canvas:not([data-drawn="{before}"])')


def scene(page):
    return pixels(base64.b64decode(page.evaluate("document.querySelector('canvas').toDataURL()").split(",")[1]))


def boxes(page, selector):
    return page.eval_on_selector_all(selector, "all => all.map(x => x.getBoundingClientRect().toJSON())")


def with_objects(result, objects):
    return replace(result, map=replace(result.map, objects=tuple(objects)))


def test_colours_are_the_legends_from_every_side(browser, mapped):
    with shown(browser, mapped) as (page, _):
        assert page.title().startswith("objslam")
        reads(page, "#legend", "guessed: nothing measured it")
        with redrawn(page):
            page.uncheck("#background")
        front = scene(page)
        with redrawn(page):
            page.mouse.move(100, 300), page.mouse.down(), page.mouse.move(570, 300), page.mouse.up()
        behind = scene(page)
        assert share_of(front, SEEN) > 2 * share_of(front, GUESSED) and share_of(behind, GUESSED) > 0.3
        assert min(share_of(each, SEEN) + share_of(each, GUESSED) for each in (front, behind)) > 0.6
        with redrawn(page):
            page.select_option("select", label="Likely error")
        reads(page, "#legend", "over 3 mm")
        assert sum(share_of(scene(page), colour) for colour in BY_ERROR.colours) > 0.6
        with redrawn(page):
            page.select_option("select", label="Real colours")
        assert all(share_of(scene(page), item.colour, 40) > 0.1 for item in mapped.map.objects)


def test_a_wide_map_fits_and_its_labels_neither_overlap_nor_show_through(browser, mapped):
    """Copies of the mug in two tight bunches 3 m apart, and one more inside the box."""
    mug, box = sorted(mapped.map.objects, key=lambda item: item.category)
    shifts = [rigid(None, (3 * (i % 2) - 1.5, 0.1 * (i // 2), 0)) for i in range(10)]
    copies = [replace(mug, id=10 + i, T_world_object=T @ mug.T_world_object) for i, T in enumerate(shifts)]
    small = mug.surface._replace(mesh=mug.mesh._replace(vertices=0.1 * mug.mesh.vertices))
    inside = box.T_world_object @ rigid(None, box.mesh.vertices.mean(axis=0))
    hidden = replace(mug, id=99, T_world_object=inside, stored_surface=small)
    with shown(browser, with_objects(mapped, [box, *copies, hidden])) as (page, viewer):
        rows, columns = np.nonzero((np.abs((image := scene(page)) - SEEN).max(axis=2)) < 2)
        assert 0 < columns.min() < 0.25 * image.shape[1] < 0.75 * image.shape[1] < columns.max() < image.shape[1] - 1
        assert rows.min() > 0 and rows.max() < image.shape[0] - 1
        labels = boxes(page, "#labels span")
        assert page.locator("#objects > li").count() == 12 and len(labels) >= 4
        for a, b in combinations(labels, 2):
            assert (
                max(a["left"] - b["right"], b["left"] - a["right"], a["top"] - b["bottom"], b["top"] - a["bottom"]) > 0
            )
        with redrawn(page):
            viewer.show_run(with_objects(mapped, [box, hidden]))
        assert page.locator("#labels span").all_inner_texts() == [f"{box.id} {box.name}"]


def test_a_click_gives_an_objects_details_and_grasps_and_a_name_finds_it(browser, table):
    result = Run.load(table[0])
    mug, bowl = (next(x for x in result.map.objects if x.category == name) for name in ("mug", "bowl"))
    with shown(browser, result) as (page, viewer):
        label = page.locator("#labels span", has_text="mug").bounding_box()
        page.mouse.click(label["x"] + label["width"] / 2, label["y"] + label["height"] - 2)
        reads(page, "[aria-expanded=true]", f"{mug.id} mug")
        reads(page, ".details", f"{(mug.surface.origin == Origin.SEEN).mean():.0%} seen")
        page.get_by_role("button", name="Plan grasps").click()
        reads(page, ".details tr.chosen", f"{result.grasps(only=mug.id)[0].grasps[0].score:.2f}")
        reads(page, ".details th", "Score"), reads(page, "#legend", "the gripper, in a grasp")
        page.get_by_role("searchbox").fill("bow")
        page.keyboard.press("Enter")
        reads(page, "[aria-expanded=true]", f"{bowl.id} bowl"), reads(page, "#count", "1 of 3 objects")
        page.get_by_role("searchbox").fill("")
        lifted = replace(mug, motion="attached", T_world_object=rigid(None, (0, 0, 0.1)) @ mug.T_world_object)
        press = Contact(0, mug.world_mesh.vertices[:50])
        viewer.show_run(replace(with_objects(result, [lifted]), presses=[press], folder=None))
        reads(page, "#objects em", "held"), reads(page, "#legend", "where a gel pressed")
        reads(page, "#legend", "the way that an object has come")
        assert "scoring" not in page.inner_text("#objects")  # those grasps were for where it stood


def test_saving_says_what_it_does_and_shows_an_error_whole(browser, mapped):
    go, outcomes = (
        threading.Event(),
        iter(["Saved 2 objects in /somewhere", "/a/long/path" * 30 + ": the disk is full"]),
    )

    def save():
        go.wait()
        if (outcome := next(outcomes)).startswith("Saved"):
            return outcome
        raise InputError(outcome)

    with shown(browser, mapped, save) as (page, _):
        assert boxes(page, "#save")[0]["bottom"] < 100
        page.get_by_role("button", name="Save map").click()
        assert page.get_by_role("button", name="Saving").is_disabled()
        go.set()
        reads(page, "#saved", "Saved 2 objects in /somewhere")
        ordinary = page.eval_on_selector("#saved", colour := "x => getComputedStyle(x).color")
        page.get_by_role("button", name="Save map").click()
        reads(page, "#saved", "the disk is full")
        assert page.eval_on_selector("#saved", colour) != ordinary
        assert page.eval_on_selector("#saved", "x => x.scrollWidth <= innerWidth && x.scrollHeight <= x.clientHeight")


def test_on_a_phone_nothing_covers_the_scene_and_an_empty_map_says_why(browser, mapped):
    with shown(browser, replace(mapped, source="a_long_name_" * 9), size=PHONE) as (page, viewer):
        (canvas,), (header,), (panel,) = (boxes(page, each) for each in ("canvas", "header", "aside"))
        assert canvas["width"] == page.evaluate("document.documentElement.scrollWidth") == 390
        assert header["bottom"] <= canvas["top"] and canvas["bottom"] <= panel["top"] and canvas["height"] > 422
        assert page.locator("#notice").is_hidden()
        viewer.show_run(with_objects(mapped, []))
        reads(page, "#notice", "This map has no objects. ")


def test_view_follows_a_folder_and_the_page_follows_the_server(browser, saved):
    folder, result = saved
    bent = replace(result, source=HOSTILE, robot_disagreement=0.026, lost=7, lost_at_end=True)
    bent.save_checkpoint(folder, None)
    with started("-m", "objslam", "view", folder) as process:
        url = line_with("viewer is at", process).split()[4].rstrip(";")
        with page_in(browser, url) as page:
            reads(page, "#source", HOSTILE), reads(page, "#warnings", "disagree by about 26 mm, which bends the map")
            assert not page.locator("img[src=x]").count()
            os.utime(folder / "map.json", (later := time.time() + PATIENCE, later))
            reads(page, "#headline", "Its run is lost")
            os.utime(folder / "map.json", (earlier := time.time() - 100, earlier))
            reads(page, "#headline", "Unfinished map")

            result.save(folder, overwrite=True)
            reads(page, "#headline", "Saved map")
            write_poses(folder / "track.txt", np.arange(2.0), np.array([np.eye(4), rigid(None, (0, 0, 0.1))]))
            grasp = {
                "T_world_gripper": np.eye(4).tolist(),
                "width": 0.03,
                "opening": 0.04,
                "score": 0.62,
                "measured": 1,
            }
            first, second = (item.id for item in result.map.objects)
            objects = [
                {"id": first, "grasps": [grasp], "reason": None},
                {"id": second, "grasps": [], "reason": HOSTILE},
            ]
            (folder / "grasps.json").write_text(json.dumps({"gripper": {}, "objects": objects}))
            reads(page, "#objects", "1 grasp, the best scoring 0.62"), reads(page, "#objects", f"No grasp: {HOSTILE}")
            reads(page, "#legend", "the way that an object has come")
            shutil.rmtree(folder)
            reads(page, "#headline", "Out of date")

            process.send_signal(signal.SIGSTOP)  # as when a network goes silent
            reads(page, "#headline", "Disconnected")
            process.send_signal(signal.SIGCONT)
            reads(page, "#headline", "Out of date")
            process.kill(), process.wait()
            reads(page, "#headline", "Disconnected")
            assert page.title().startswith("Disconnected") and "tracked" not in page.inner_text("header")
            with closing(Viewer("127.0.0.1", urlsplit(url).port)) as again:
                again.show_run(with_objects(result, result.map.objects[:1]))
                again.show_standing(Standing("well", "Back"))
                reads(page, "#headline", "Back"), reads(page, "#count", "1 object")
                page.goto("about:blank")


def test_a_live_page_tells_of_a_source_that_goes_and_comes_back_and_ends_on_the_finished_map(
    browser, posed, tmp_path, caplog
):
    """The frames come from a thread of the run's; the page is driven from this one."""
    seeing, out, stop = replace(posed[1][0], T_world_camera=None), tmp_path / "out", threading.Event()
    blind, camera = replace(seeing, depth=0 * seeing.depth, masks=None), [None]

    def frames():
        for i in count():
            if stop.wait(0.15):
                return
            yield from [replace(frame, time=i / 7) for frame in camera if frame]

    caplog.set_level("INFO", "objslam")
    settings, view = Config(real_time=True, code_only=True, detector="masks"), Address(port=0)
    running = threading.Thread(target=run, args=(frames(), out, settings), kwargs={"view": view}, daemon=True)
    running.start()
    while "viewer is at" not in caplog.text:
        assert running.is_alive()
        time.sleep(0.1)
    try:
        with page_in(browser, caplog.text.split()[-1], {"width": 900, "height": 500}) as page:
            reads(page, "#headline", "Waiting for the first frame")
            page.get_by_role("button", name="Save map").click()
            reads(page, "#saved", "Not saved: no frame has been tracked yet")
            for camera[0], headline in [
                (seeing, "Tracking"),
                (None, "No frames for"),
                (blind, "Lost"),
                (seeing, "Tracking"),
            ]:
                reads(page, "#headline", headline)
            reads(page, "#count", "2 objects"), reads(page, "figcaption", "masks"), reads(page, "figcaption", "camera")
            page.get_by_role("button", name="Save map").click()
            reads(page, "#saved", f"Saved 2 objects in {out}")
            assert len(ObjectMap.load(out).objects) == 2
            stop.set()
            running.join()
            (
                reads(page, "#headline", "Finished"),
                reads(page, "#detail", str(out)),
                reads(page, "#warnings", "was lost in"),
            )
            item = ObjectMap.load(out).objects[0]
            page.locator("#objects button").first.click()
            reads(page, ".details", ", ".join(f"{x:z.3f}" for x in item.T_world_object[:3, 3]))
            page.wait_for_timeout(1500)
            assert page.inner_text("#headline") == "Finished"  # though its server has gone
    finally:
        stop.set()


def test_a_live_gels_picture_is_shown(browser, posed, tactile_sensor, tmp_path, caplog, monkeypatch):
    (gel, sensor), stop = tactile_sensor, threading.Event()
    press = gel.ball_presses(0.006, 1)[0]
    sensor.save(tmp_path / "sensor")
    (tmp_path / "t.json").write_text('{"sensor": "sensor", "source": "serial:D1", "link": "tip"}')
    monkeypatch.setattr(tactile, "_open_digit", lambda *_: None)  # no DIGIT is here
    monkeypatch.setattr(tactile, "live_frames", lambda *_: iter([(0.0, press)]))
    hand = SimpleNamespace(link=lambda name: PoseLog("tip", np.array([0.0]), [np.eye(4)]), out_of=iter)
    frames = (replace(posed[1][0], time=i / 7) for i in takewhile(lambda _: not stop.wait(0.15), count()))
    caplog.set_level("INFO", "objslam")
    options = {"view": Address(port=0), "tactile": tmp_path / "t.json", "hand": hand}
    settings = Config(real_time=True, code_only=True, detector="masks")
    (running := threading.Thread(target=run, args=(frames, tmp_path / "out", settings), kwargs=options)).start()
    try:
        while "viewer is at" not in caplog.text:
            assert running.is_alive()
            time.sleep(0.1)
        with page_in(browser, caplog.text.split()[-1], {"width": 900, "height": 500}) as page:
            page.wait_for_selector("img[alt='gel 1'][src]")
    finally:
        stop.set()
        running.join()


def test_other_sites_can_neither_read_the_viewer_nor_press_its_buttons():
    saves = []
    with closing(Viewer("127.0.0.1", 0, lambda: saves.append(1))) as viewer:

        def status(method, path, headers):
            with closing(http.client.HTTPConnection(urlsplit(viewer.url).netloc)) as connection:
                connection.request(method, path, "{}" if method == "POST" else None, headers)
                return connection.getresponse().status

        assert [status("GET", "/", {"Host": name}) for name in ("localhost:1", "other.example", "[")] == [200, 403, 403]
        assert status("GET", "/../server.py", {}) == 404
        assert status("POST", "/save", {"Content-Type": "text/plain"}) == 400 and not saves
        assert status("POST", "/save", {"Content-Type": "application/json"}) == 200 and saves


def test_each_mask_is_numbered_and_no_number_covers_another():
    labels = np.zeros((240, 320), np.uint8)
    labels[100:130, 100:130], labels[100:130, 130:160], labels[:9, :9] = 1, 2, 3
    picture = overlay(np.full((240, 320, 3), 128, np.uint8), Masks(labels, {1: "bottle", 2: "bottle"}))
    other = overlay(np.full((240, 320, 3), 128, np.uint8), Masks(2 * labels, {2: "bottle", 4: "bottle"}))
    plates, others = ((each == 30).all(axis=2) for each in (picture, other))
    assert all(plates[labels == label].any() and (plates != others)[labels == label].any() for label in (2, 3))


def test_the_report_warns_first_fits_a_phone_and_shows_the_guessed_side(browser, table, tmp_path):
    result = replace(Run.load(table[0]), source="a_long_name_" * 9, robot_disagreement=0.026, lost=1, loop_seconds=2.0)
    result = replace(result, seconds={"tracking": 0.06, "mapping": 1.0, "finishing": 0.5})
    (path := tmp_path / "report.html").write_text(report(result, result.stats, result.grasps(count=1)))
    with page_in(browser, path.as_uri(), PHONE) as page:
        assert page.evaluate("[visualViewport.scale, document.documentElement.scrollWidth]") == [1, 390]
        assert max(box["right"] for box in boxes(page, "h1, img, svg, td, th")) <= 390
        assert min(box["width"] for box in boxes(page, "img")) > 150
        assert page.locator("h2").first.inner_text() == "Warnings" and boxes(page, ".warnings")[0]["bottom"] < 844
        reads(page, ".warnings", "disagree by about 26 mm, which bends the map"), reads(page, "li", "lost in 1 of 6")
        reads(page, "tr", "3.0 frames a second"), reads(page, "tr", "10.0 ms a frame")
        assert "2.5 s" in page.locator("tr", has_text="Total").inner_text()
        assert {"Object", "Score", "Width"} < set(page.locator("th").all_inner_texts())
        for item, picture in zip(result.map.objects, page.locator("img[alt^='Seen or guessed']").all(), strict=True):
            image = pixels(base64.b64decode(picture.get_attribute("src").split(",")[1]))
            assert share_of(image, GUESSED, 12) > 0.8 * (item.surface.origin == Origin.INFERRED).mean() > 0
