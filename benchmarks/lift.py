"""Plan on the map, then execute the top grasp in MuJoCo on the true meshes."""

import argparse
from collections import Counter
from pathlib import Path

import mujoco
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from objslam import Config, Slam
from objslam.config import Gripper
from objslam.core.mesh_files import painted_of
from objslam.geometry.exterior import distance_field, exterior, voxel_size
from objslam.geometry.meshing import Mesh, mesh_field
from objslam.geometry.painted import Painted
from objslam.geometry.transforms import apply, rigid_fit
from objslam.io.export.pieces import convex_pieces
from objslam.io.sources.collections import list_collection
from objslam.lab.evaluation.shapes import match
from objslam.lab.simulation.scene import SceneSpec, TrueObject
from objslam.lab.simulation.simulator import Simulator
from objslam.planning.bodies import Body, body, body_of
from objslam.planning.clearance import boxes
from objslam.planning.planner import Grasp, plan, plan_on_map
from objslam.planning.space import surroundings
from objslam.runtime.history import Result

FORCE, FRICTION, LIFT = 40.0, 0.8, 0.1
GRIPPER, TABLE = Gripper(), np.array([0.0, 0.0, 1.0, 0.0])
MIXES = [("mug", "other", "bottle", "other", "can"), ("bowl", "other", "bottle", "mug", "other")]
PROCEDURAL = [("mug", "box", "bottle", "tool", "can"), ("bowl", "toy", "bottle", "mug", "fruit")]


class Solid:
    """A true object as a closed mesh and as convex pieces, in the world's frame."""

    def __init__(self, item: TrueObject, meshes: Path | None) -> None:
        self.mesh, T = item.mesh, np.eye(4)
        if meshes:  # closed where it stands in its file, so that its pieces are cached across scenes
            entry = next(x for x in list_collection(meshes)[item.category] if x.path == meshes / item.source)
            own: Painted = painted_of(entry.parts())
            self.mesh = mesh_field(distance_field(exterior(own)[0], voxel_size(own.mesh.vertices))[0])
            T = rigid_fit(own.mesh.vertices, item.mesh.vertices)
        self.pieces = [apply(T, piece.vertices) for piece in convex_pieces(self.mesh)]
        self.mesh = Mesh(apply(T, self.mesh.vertices), self.mesh.faces)
        self.solid = trimesh.Trimesh(*self.mesh, process=False)
        self.solid.density = min(
            1800 if 2 * self.solid.volume / self.solid.area < 0.008 else 600, 0.6 / self.solid.volume
        )
        # It fits if it has a rim, or if it or its top 2 cm are 1 cm narrower than the opening in some direction.
        vertices, angles = item.mesh.vertices, np.linspace(0, np.pi, 60)
        top = self.mesh.vertices[self.mesh.vertices[:, 2] > vertices[:, 2].max() - 0.02, :2]
        narrowest = np.ptp(top @ [np.cos(angles), np.sin(angles)], axis=0).min()
        self.fits = item.category in ("mug", "bowl") or (
            narrowest < GRIPPER.opening - 0.01 and vertices[:, 2].max() > 0.012
        )


def _text(values: object) -> str:
    return " ".join(map(str, np.ravel(np.asarray(values))))


def _model(solids: list[Solid], target: int, grasp: Grasp) -> mujoco.MjModel:
    assets, bodies = "", ""
    for n, each in enumerate(solids):
        assets += "".join(f'<mesh name="{n}_{i}" vertex="{_text(x)}"/>' for i, x in enumerate(each.pieces))
        inertia = each.solid.moment_inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
        bodies += f'<body name="{n}">{"<freejoint/>" * (n == target)}'
        bodies += (
            f'<inertial pos="{_text(each.solid.center_mass)}" mass="{each.solid.mass}" fullinertia="{_text(inertia)}"/>'
        )
        bodies += "".join(f'<geom type="mesh" mesh="{n}_{i}"/>' for i in range(len(each.pieces))) + "</body>"
    left, right, palm = (
        f'<geom type="box" pos="{_text(x.mean(axis=0))}" size="{_text(np.ptp(x, axis=0) / 2)}" mass="0.2" contype="0"/>'
        for x in boxes(GRIPPER, grasp.opening)
    )
    R = grasp.T_world_gripper[:3, :3]
    start = grasp.T_world_gripper[:3, 3] - GRIPPER.approach * R[:, 2]
    slides = "".join(
        f'<joint name="{a}" type="slide" axis="{_text(R[i])}" damping="300" armature="2"/>' for i, a in enumerate("xyz")
    )
    finger = (
        f'<joint name="{{}}" type="slide" axis="{{}} 0 0" range="0 {grasp.opening / 2}" damping="400" armature="1"/>'
    )
    return mujoco.MjModel.from_xml_string(f"""<mujoco>
<option cone="elliptic" impratio="10" integrator="implicitfast" noslip_iterations="2"/><size memory="100M"/>
<default><geom condim="4" friction="{FRICTION} 0.004" solref="0.005 1" solimp="0.95 0.99 0.001"/></default>
<asset>{assets}</asset><worldbody><geom type="plane" size="2 2 1"/>{bodies}
<body name="hand" gravcomp="1" pos="{_text(start)}" quat="{_text(Rotation.from_matrix(R).as_quat(scalar_first=True))}">
{slides}{palm}<body gravcomp="1">{finger.format("left", 1)}{left}</body>
<body gravcomp="1">{finger.format("right", -1)}{right}</body></body></worldbody>
<equality><joint joint1="left" joint2="right" solref="0.005 1"/></equality>
<actuator>{"".join(f'<position joint="{a}" kp="10000"/>' for a in "xyz")}<motor joint="left"/><motor joint="right"/>
</actuator></mujoco>""")


def lifts(solids: list[Solid], target: int, grasp: Grasp | None) -> str:
    """Approach, close, lift, and hold for half a second. Meeting the support or a neighbour on the way in fails."""
    if grasp is None:
        return "no grasp"
    model = _model(solids, target, grasp)
    data, reached = mujoco.MjData(model), GRIPPER.approach * grasp.T_world_gripper[:3, 2]
    hand, own, raised = model.body("hand").id, model.body(str(target)).id, reached + np.array([0, 0, LIFT])
    for start, end, force, seconds in [
        (0 * reached, reached, 0, 0.5),
        (reached, reached, FORCE, 0.5),
        (reached, raised, FORCE, 0.6),
        (raised, raised, FORCE, 0.5),
    ]:
        for share in np.linspace(0, 1.3, int(seconds / model.opt.timestep)).clip(0, 1):
            data.ctrl[:] = *(start + (end - start) * (1 - np.cos(np.pi * share)) / 2), force, force
            mujoco.mj_step(model, data)
            touching = model.geom_bodyid[data.contact.geom]
            if not force and ((touching.max(axis=1) >= hand) & (touching.min(axis=1) != own)).any():
                return "collided"
    touching = model.geom_bodyid[data.contact.geom]
    risen = data.xipos[own, 2] - solids[target].solid.center_mass[2] > LIFT / 2
    return "lifted" if risen and not (touching == 0).any() else "dropped"


def _mapped(simulator: Simulator) -> Result:
    with Slam(Config(mapper_process=False)) as slam:
        for frame in simulator:
            slam.process(frame)
        return slam.finish()


def _seen_only(whole: Body) -> Body:
    kept = whole.measured if whole.measured.any() else ~whole.measured
    columns = {name: getattr(whole, name)[kept] for name in Body._fields[1:-1]}
    return Body(whole.id, centre=whole.points[kept].mean(axis=0), **columns)


def trials(spec: SceneSpec) -> list[tuple[str, str, str]]:
    """The planner's input, the object's source, and the outcome."""
    simulator = Simulator(spec)
    solids = [Solid(item, spec.meshes) for item in simulator.objects]
    fine = [Mesh(*trimesh.remesh.subdivide_to_size(*each.mesh, max_edge=0.004)) for each in solids]
    true = [body(n, x, np.zeros(len(x.vertices)), *np.ones((2, len(x.vertices)), bool)) for n, x in enumerate(fine)]
    tops = {"true meshes": {x.object_id: x.grasps for x in plan(true, TABLE, GRIPPER, 1, np.empty((0, 3)))}}
    for name, frames in (("scan", spec.frames), ("one view", 1)):
        result = _mapped(Simulator(spec.model_copy(update={"frames": frames})))
        planned = {name: plan_on_map(result.map, result.keyframes, Config(), 1)}
        if frames == 1 and result.map.support_plane is not None:
            seen = [_seen_only(body_of(item)) for item in result.map.objects]
            free, obstacles, _ = surroundings(result.keyframes, result.map, Config().obstacle_range)
            planned["one view, seen surface"] = plan(seen, result.map.support_plane, GRIPPER, 1, obstacles, free)
        matches = match([item.world_mesh for item in result.map.objects], [each.mesh for each in solids])
        tops |= {key: {true: x[found].grasps for true, found in matches.items()} for key, x in planned.items()}
    return [
        (name, f"{spec.seed}/{n} {item.category} {item.source}", lifts(solids, n, next(iter(grasps.get(n, [])), None)))
        for name, grasps in tops.items()
        for n, item in enumerate(simulator.objects)
        if solids[n].fits
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meshes", type=Path, help="with mug/, bowl/, bottle/, can/ and other/; default: procedural")
    parser.add_argument("--seeds", type=int, nargs=2, default=(101, 125), help="the first, and one past the last")
    arguments, outcomes = parser.parse_args(), dict[str, Counter[str]]()
    for seed in range(*arguments.seeds):
        objects = (MIXES if arguments.meshes else PROCEDURAL)[seed % 2]
        settings = {
            "frames": 12,
            "sweep_degrees": 300,
            "distance": 0.8,
            "gap": 0.05,
            "pose_noise": 0.0005,
            "miss_rate": 0,
        }
        for name, which, outcome in trials(
            SceneSpec.model_validate(settings | {"seed": seed, "objects": objects, "meshes": arguments.meshes})
        ):
            outcomes.setdefault(name, Counter())[outcome] += 1
            if outcome != "lifted":
                print(f"{name}: {which}: {outcome}", flush=True)
    for name, counts in outcomes.items():
        print(f"{name}: {counts['lifted']} of {counts.total()} lifted; {dict(counts)}")


if __name__ == "__main__":
    main()
