"""A hand that turns an object as a policy might: by changing gaits and paces, with pauses, tremor and a tilting arm."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh
from objslam.lab.hands.gaits import PERIOD, grasp, targets_of
from objslam.lab.hands.palm import Palm
from objslam.lab.hands.physics import HandPhysics, Material
from objslam.lab.hands.rollouts import Turning
from objslam.perception.world.rig import RATE

AFTER_DROP, SPELL = 3, 30  # steps: that are still recorded; for which a gait is kept, on average


def turned(palm: Palm, gaits: Array, mesh: Mesh, seed: int, steps: int) -> Turning:
    """It ends early if the object falls."""
    rng, (lower, upper) = np.random.default_rng(seed), palm.rig.linkage.limits.T
    physics = HandPhysics(palm, mesh.vertices, Material(*rng.uniform((0.03, 0.4, 0.6), (0.2, 1.2, 1.4))))

    def wandering(count: int, slowness: float) -> Array:
        return gaussian_filter1d(rng.standard_normal((steps, count)), slowness, axis=0) * np.sqrt(3.5 * slowness)

    tremor = wandering(len(lower), 3) * (upper - lower) * rng.uniform(0.01, 0.07)
    leans, rows, phase = wandering(2, 12) * rng.uniform(0, 0.3), [], rng.uniform(0, 2 * np.pi)
    gait = wanted = gaits[rng.integers(len(gaits))]
    pace, rotation = 1.0, Rotation.random(rng=rng).as_matrix()
    grasp(physics, targets_of(palm, gait, phase), rotation, 0.1 * palm.rig.size)
    for step in range(steps):
        if step == 0 or rng.random() < 1 / SPELL:
            wanted = (gaits[rng.integers(len(gaits))] if step else gait) + rng.normal(0, 0.03, gait.shape)
            pace = rng.choice([1, -1, 0], p=[0.8, 0.12, 0.08]) * rng.uniform(0.5, 1.3)
        gait, phase = gait + 0.3 * (wanted - gait), phase + pace * 2 * np.pi / RATE / PERIOD
        action = (targets_of(palm, gait, phase) + tremor[step]).clip(lower, upper)
        physics.tilt(leans[step])
        physics.step(action)
        rows.append((physics.joints, action, physics.contacts(), physics.T_root_object, physics.is_dropped))
        if len(rows) > AFTER_DROP and rows[-AFTER_DROP][-1]:
            break
    return Turning(mesh, *map(np.array, zip(*rows, strict=True)))
