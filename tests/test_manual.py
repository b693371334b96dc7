"""The manual's commands parse, its links lead somewhere, and its Python runs."""

import re
import shlex
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh
import typer
from helpers import ROOT

import objslam
from objslam.__main__ import app
from objslam.io.sources.folder import write_folder

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "objslam/weights/README.md"]
NEED_HARDWARE = "open_camera(", "robot_socket"


def blocks(language):
    return [
        (page, each) for page in PAGES for each in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    ]


def test_every_command_and_option_exists():
    lines = [
        line
        for _, block in blocks("sh")
        for line in block.replace("\\\n", " ").splitlines()
        if line.startswith("objslam ")
    ]
    assert len(lines) > 40
    for line in lines:
        command, words = typer.main.get_command(app), shlex.split(line.partition(" --ros-args")[0], comments=True)[1:]
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known, line


def test_every_link_has_its_file_and_heading():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings], (
                page.name,
                anchor,
            )


@pytest.mark.parametrize(
    "name", sorted({page.name for page, code in blocks("python") if not any(x in code for x in NEED_HARDWARE)})
)
def test_the_python_of_a_page_runs(name, posed, source, saved, tactile_sensor, tmp_path, monkeypatch):
    (simulator, frames), (gel, sensor), first = posed, tactile_sensor, posed[1][0]
    monkeypatch.chdir(tmp_path)
    shutil.copytree(source, "RECORDING")
    sensor.save("left.sensor")
    mug = next(each for each in saved[1].map.objects if each.category == "mug")
    for file in ("mug.ply", "part.obj"):
        trimesh.Trimesh(*mug.mesh).export(file)
    only_mug = objslam.Masks((simulator.true_labels(0) == 1).astype(np.uint8))
    write_folder(tmp_path / "in_hand", [replace(first, masks=only_mug)])
    with objslam.Slam(objslam.Config(mapper_process=False)) as running:
        for frame in frames if name in ("grasps.md", "api.md") else ():
            running.process(frame)
        running.wait()
        given = first.camera._asdict() | {"objslam": objslam, "slam": running, "object_map": saved[1].map, "held": mug}
        given |= {"my_frames": lambda: [(0.0, first.colour, first.depth)], "points": np.zeros((2, 3))}
        given |= {"overhead_intrinsics": first.camera, "T": first.T_world_camera, "poses": [first.T_world_camera]}
        given |= {"sensor": sensor, "colour": gel.ball_presses(0.008, 1)[0], "T_world_sensor": np.eye(4)}
        given |= {"arm": SimpleNamespace(has_solution=bool), "number": mug.id}
        for code in (code for page, code in blocks("python") if page.name == name):
            if not any(each in code for each in NEED_HARDWARE):
                exec(code, given)
                given["slam"] = running
