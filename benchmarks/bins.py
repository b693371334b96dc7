"""Run the example that empties a bin into a tray, on scanned objects, and count what truly happened."""

import argparse
import runpy
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from objslam import Cell, Config, Slam
from objslam.core.mesh_files import mesh_files, read_mesh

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meshes", type=Path, required=True, help="a folder with scans named ycb_* or gso_*")
    parser.add_argument("--seeds", type=int, nargs=2, default=(101, 106), help="the first, and one past the last")
    parser.add_argument("--jaws-only", action="store_true")
    arguments, totals, every, firsts = parser.parse_args(), Counter[str](), list[float](), list[float]()
    pool, tools = scanned(arguments.meshes), EXAMPLE["TOOLS"][: 1 if arguments.jaws_only else 2]
    for seed in range(*arguments.seeds):
        cell = CountedCell([pool[n] for n in np.random.default_rng(seed).permutation(len(pool))[:10]], seed, tools)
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
