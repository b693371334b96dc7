"""How long a run's first export to MuJoCo takes, and how far its objects move there when left alone.

python -m benchmarks.export RUN...
"""

import argparse
import tempfile
from pathlib import Path

import mujoco
import numpy as np

from benchmarks.common import MM, measured, print_header, print_row

SECONDS = 2.0


def drifts(model: mujoco.MjModel) -> np.ndarray:
    """For each object, how far the point of its surface that moved most has moved."""
    data, shown = mujoco.MjData(model), np.flatnonzero((model.geom_bodyid > 0) & (model.geom_contype == 0))

    def surfaces() -> list[np.ndarray]:
        mujoco.mj_kinematics(model, data)
        meshes = np.split(model.mesh_vert, model.mesh_vertadr[1:])
        return [meshes[model.geom_dataid[i]] @ data.geom_xmat[i].reshape(3, 3).T + data.geom_xpos[i] for i in shown]

    before = surfaces()
    mujoco.mj_step(model, data, round(SECONDS / model.opt.timestep))
    return np.array([np.linalg.norm(a - b, axis=1).max() for a, b in zip(before, surfaces(), strict=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    print_header("run", "objects", "export, s", "worst drift, mm", "median drift, mm", "propped objects")
    for run in parser.parse_args().runs:
        with tempfile.TemporaryDirectory() as out:
            _, seconds, _ = measured("-m", "objslam", "export", run, "--format", "mujoco", "--out", out)
            model = mujoco.MjModel.from_xml_path(f"{out}/scene.xml")
        moved, data = MM * drifts(model), mujoco.MjData(model)
        mujoco.mj_step(model, data, 100)
        propped = {model.geom_bodyid[pair].max() for pair in data.contact.geom if "prop" in model.geom(pair.min()).name}
        print_row(run.name, len(moved), seconds, moved.max(), np.median(moved), len(propped))


if __name__ == "__main__":
    main()
