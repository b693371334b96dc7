"""Plan on the map, then execute the top grasp in MuJoCo on the true meshes."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

from objslam import Config, Grasp, Gripper, Slam
from objslam.core.mesh_files import read_mesh
from objslam.geometry.painted import Painted
from objslam.geometry.transforms import rigid, rigid_fit
from objslam.lab.evaluation.shapes import match
from objslam.lab.simulation.physics import Physics, Solid
from objslam.lab.simulation.scene import SceneSpec, TrueObject
from objslam.lab.simulation.simulator import Simulator

GRIPPER, LIFT = Gripper(), 0.1
MIXES = [("mug", "other", "bottle", "other", "can"), ("bowl", "other", "bottle", "mug", "other")]
PROCEDURAL = [("mug", "box", "bottle", "tool", "can"), ("bowl", "toy", "bottle", "mug", "fruit")]
SCENE = {"frames": 12, "sweep_degrees": 300, "distance": 0.8, "gap": 0.05, "pose_noise": 0.0005, "miss_rate": 0}


def fits(item: TrueObject) -> bool:
    """It has a rim, or its top 2 cm are 1 cm narrower than the opening in some direction."""
    vertices, angles = item.mesh.vertices, np.linspace(0, np.pi, 60)
    top = vertices[vertices[:, 2] > vertices[:, 2].max() - 0.02, :2]
    narrowest = np.ptp(top @ [np.cos(angles), np.sin(angles)], axis=0).min()
    return item.category in ("mug", "bowl") or (narrowest < GRIPPER.opening - 0.01 and vertices[:, 2].max() > 0.012)


def lifts(objects: list[TrueObject], target: int, grasp: Grasp | None, meshes: Path | None = None) -> str:
    """Approach, close, lift, and hold for half a second. Meeting the support or a neighbour on the way in fails."""
    if grasp is None:
        return "no grasp"
    # As they are in their files, so that their pieces are cached across scenes.
    own = [read_mesh(meshes / x.source) if meshes else Painted(x.mesh, x.colours) for x in objects]
    poses = np.array([rigid_fit(a.mesh.vertices, b.mesh.vertices) for a, b in zip(own, objects, strict=True)])
    physics, T = Physics([Solid.of(x) for x in own], poses, [], [GRIPPER], loose={target}), grasp.T_world_gripper
    height = physics.centre(target)[2]
    physics.put(rigid(None, (0, 0, 1)))
    physics.open(grasp.opening)
    physics.put(T @ rigid(None, (0, 0, -GRIPPER.approach)))
    physics.move(T)
    if physics.touched - {target}:
        return "collided"
    physics.close()
    physics.move(rigid(None, (0, 0, LIFT)) @ T)
    physics.wait(0.5)
    return "lifted" if physics.centre(target)[2] - height > LIFT / 2 else "dropped"


def trials(spec: SceneSpec) -> list[tuple[str, str, str]]:
    """The planner's input, the object's source, and the outcome."""
    objects, outcomes = Simulator(spec).objects, []
    for views in (spec.frames, 1):
        with Slam(Config(mapper_process=False)) as slam:
            for frame in Simulator(spec.model_copy(update={"frames": views})):
                slam.process(frame)
            slam.wait()
            running = slam.map, [slam.grasps(item.id, count=1) for item in slam.map.objects]
            result = slam.finish()
        for state, (object_map, planned) in (("running", running), ("finished", (result.map, result.grasps(count=1)))):
            matches = match([item.world_mesh for item in object_map.objects], [each.mesh for each in objects])
            for n, item in [(n, item) for n, item in enumerate(objects) if fits(item)]:
                top = next(iter(planned[matches[n]].grasps), None) if n in matches else None
                which = f"{spec.seed}/{n} {item.category} {item.source}"
                outcomes.append((f"{views} views, {state}", which, lifts(objects, n, top, spec.meshes)))
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meshes", type=Path, help="with mug/, bowl/, bottle/, can/ and other/; default: procedural")
    parser.add_argument("--seeds", type=int, nargs=2, default=(101, 125), help="the first, and one past the last")
    arguments, outcomes = parser.parse_args(), dict[str, Counter[str]]()
    for seed in range(*arguments.seeds):
        scene = {"seed": seed, "objects": (MIXES if arguments.meshes else PROCEDURAL)[seed % 2]}
        for name, which, outcome in trials(SceneSpec.model_validate(SCENE | scene | {"meshes": arguments.meshes})):
            outcomes.setdefault(name, Counter())[outcome] += 1
            if outcome != "lifted":
                print(f"{name}: {which}: {outcome}", flush=True)
    for name, counts in outcomes.items():
        print(f"{name}: {counts['lifted']} of {counts.total()} lifted; {dict(counts)}")


if __name__ == "__main__":
    main()
