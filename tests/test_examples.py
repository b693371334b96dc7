import runpy
import sys

import pytest
from helpers import ROOT

from objslam.io.sources.images import write_image


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_examples_run(example, source, saved, tmp_path, request, monkeypatch, capsys):
    folder, result = saved
    mug = next(item for item in result.map.objects if item.category == "mug")
    arguments = {
        "01": [source],
        "02": [folder],
        "03": [source, folder / f"objects/{mug.id}.ply"],
        "04": [folder, tmp_path],
        "06": [],
    }
    if "tactile" in example.name:
        gel, sensor = request.getfixturevalue("tactile_sensor")
        sensor.save(tmp_path / "sensor")
        write_image(tmp_path / "press.png", gel.ball_presses(0.008, 1)[0])
        arguments["05"] = [tmp_path / "sensor", tmp_path / "press.png"]
    monkeypatch.setattr(sys, "argv", [example.name, *map(str, arguments[example.name[:2]])])
    runpy.run_path(example, run_name="__main__")
    said = {"05": "A contact", "06": "3 in the tray, 0 in the bin, 0 collisions"}
    assert said.get(example.name[:2], "mug") in capsys.readouterr().out
