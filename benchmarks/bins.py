"""Run the example that empties a bin into a tray, on scanned objects, and count what truly happened."""

import argparse
import runpy
import time
from collections import Counter
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from objslam import Cell, Config, Reach, Slam, Suction
from objslam.core.mesh_files import mesh_files, read_mesh
from objslam.core.tools import Tool
from objslam.geometry.rasteriser import merge
from objslam.geometry.transforms import apply, invert

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples/06_empty_a_bin.py"))
SCANNED, LONGEST = ("ycb_", "gso_"), 0.2


class TimedSlam(Slam):
    """It notes how long the first call about each map takes, since that one prepares it."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.milliseconds, self.firsts, self._asked = list[float](), list[float](), self.state.snapshot

    def grasps(self, *arguments: Any, **named: Any) -> Any:
        start, found = time.perf_counter(), super().grasps(*arguments, **named)
        if "carries" not in (found.reason or ""):
            self.milliseconds.append(1000 * (time.perf_counter() - start))
            self.firsts += self.milliseconds[-1:] * (self._asked is not self.state.snapshot)
            self._asked = self.state.snapshot
        return found


class CountedCell(Cell):
    """An attempt succeeds if the tray has gained a thing by the next one."""

    in_tray: list[int]

    def close(self) -> None:
        self.in_tray.append(self.count_in(self.tray))
        super().close()


def scanned(folder: Path) -> list[Path]:
    files = [path for path in mesh_files(folder) if path.name.startswith(SCANNED)]
    return [path for path in files if np.ptp(read_mesh(path).mesh.vertices, axis=0).max() <= LONGEST]


def filled(pool: list[Path], seed: int, tools: tuple[Tool, ...]) -> CountedCell:
    return CountedCell([pool[n] for n in np.random.default_rng(seed).permutation(len(pool))[:10]], seed, tools)


def from_one_view(cell: Cell, tools: tuple[Tool, ...]) -> Counter[str]:
    """Of all the grasps that one slanting view gives, how many would truly meet something on the way in."""
    truth = trimesh.Trimesh(*merge([each.mesh for each in cell.truth])[0], process=False).sample(1_000_000)
    truth, counts = truth[(np.abs(truth[:, :2]) < cell.bin[1, :2] + 0.05).all(axis=1)], Counter[str]()
    with Slam(Config()) as slam:
        slam.process(cell.look((0.3, -0.1, 0.55), cell.bin.mean(axis=0)))
        slam.wait()
        for item, tool in product(slam.map.objects, tools):
            for grasp in slam.grasps(item.id, tool, 10, Reach(disturbing=True)).grasps:
                boxes = tool.boxes(grasp.opening)[isinstance(tool, Suction) :]  # a cup is meant to touch
                boxes[:, 0, 2] -= tool.approach
                local, kind = apply(invert(grasp.T_world_gripper), truth), "presumed" if grasp.presumed else "seen"
                counts[kind] += 1
                counts[f"{kind}, hit"] += any(((local > low) & (local < high)).all(axis=1).any() for low, high in boxes)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meshes", type=Path, required=True, help="a folder with scans named ycb_* or gso_*")
    parser.add_argument("--seeds", type=int, nargs=2, default=(101, 106), help="the first, and one past the last")
    parser.add_argument("--jaws-only", action="store_true")
    parser.add_argument("--one-view", action="store_true", help="only test one view's grasps against the truth")
    arguments, totals, every, firsts = parser.parse_args(), Counter[str](), list[float](), list[float]()
    pool, tools = scanned(arguments.meshes), EXAMPLE["TOOLS"][: 1 if arguments.jaws_only else 2]
    if arguments.one_view:
        print(sum((from_one_view(filled(pool, seed, tools), tools) for seed in range(*arguments.seeds)), totals))
        return
    for seed in range(*arguments.seeds):
        cell = filled(pool, seed, tools)
        cell.in_tray, things = [], cell.count_in(cell.bin)
        with TimedSlam(Config()) as slam:
            said = EXAMPLE["empty"](cell, slam, tools)
        gained = np.diff([*cell.in_tray, moved := cell.count_in(cell.tray)]) > 0
        agreed = sum(bool(won) == (word in ("held", "slipped")) for won, word in zip(gained, said, strict=True))
        counts = {"things": things, "moved": moved, "attempts": len(said), "succeeded": int(gained.sum())}
        counts |= {"told rightly": agreed, "collisions": cell.collisions}
        print(f"seed {seed}: {counts}; {' '.join(said)}", flush=True)
        totals.update(counts)
        every, firsts = every + slam.milliseconds, firsts + slam.firsts
    print(f"All: {dict(totals)}")
    for name, times in (("every call", every), ("a map's first", firsts)):
        print(f"slam.grasps, {name}: median {np.median(times):.0f} ms, 95% within {np.percentile(times, 95):.0f} ms")


if __name__ == "__main__":
    main()
