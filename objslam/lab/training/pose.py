"""Train the pose network on cached tokens of procedural objects."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor

from objslam.core.files import replace_bytes
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import invert
from objslam.lab.simulation.prints import packaging
from objslam.lab.simulation.tumbled import painted_thing, tumbled_frame
from objslam.lab.training.loop import cached_examples, processes, train
from objslam.perception.pose.network import Inputs, PoseNetwork
from objslam.perception.pose.proposer import DINO, load_appearance
from objslam.perception.pose.rigid_fit import NORMAL_SHARPNESS, POINT_SIGMA
from objslam.perception.pose.views import TEMPLATES, View, cut_view, principal_frame, stacked, template_views
from objslam.perception.stages import Stage

QUERIES = 20  # of each object
OBJECTS_A_STEP, SHEETS = 2, 6
ROTATION_SHARPNESS = 6.0
FLIPS = torch.tensor([[1.0, 1, 1, 1], [1, -1, -1, 1], [-1, 1, -1, 1], [-1, -1, 1, 1]])


def example(seed: int, sheet: Array, dino: Stage) -> dict[str, Tensor]:
    """One object's templates, followed by its queries."""
    rng = np.random.default_rng([2, seed])
    mesh, colours = painted_thing(rng, sheet)
    T_mesh_object = principal_frame(mesh.vertices)
    centre = T_mesh_object[:3, 3]
    diameter = 2 * np.linalg.norm(mesh.vertices - centre, axis=1).max()
    templates, T_mesh_template = template_views(mesh, colours, centre, diameter)
    queries, poses = list[View](), list(T_mesh_template)
    while len(queries) < QUERIES:
        frame, T_camera_mesh = tumbled_frame(rng, mesh, colours, centre, diameter)
        assert frame.masks is not None
        if frame.masks.labels.sum() > 30:
            queries.append(cut_view(frame.colour, frame.depth, frame.masks.labels > 0, frame.camera, diameter))
            poses.append(invert(T_camera_mesh) @ queries[-1].T_camera_view)
    images, samples, anchors, _ = map(np.concatenate, zip(templates, stacked(queries), strict=True))
    T_object_view = invert(T_mesh_object) @ np.array(poses)
    T_object_view[:, :3, 3] /= diameter
    tensors = map(torch.from_numpy, (*dino(images), samples, anchors, T_object_view))
    return {name: x.half().cpu() for name, x in zip((*Inputs._fields, "T_object_view"), tensors, strict=True)}


class Loss(torch.nn.Module):
    """Both heads give mixtures, so that a symmetric object may keep all its answers."""

    def __init__(self, network: PoseNetwork) -> None:
        super().__init__()
        self.network = network

    def of_object(self, views: Inputs, T_object_view: Tensor) -> tuple[Tensor, Tensor]:
        templates, queries = Inputs(*(x[:TEMPLATES] for x in views)), Inputs(*(x[TEMPLATES:] for x in views))
        memory = self.network.remember(templates, T_object_view[:TEMPLATES])
        outputs = self.network(queries, memory)
        R, t, valid = (
            T_object_view[TEMPLATES:, :3, :3],
            T_object_view[TEMPLATES:, None, :3, 3],
            queries.anchors[..., 6] > 0,
        )
        points, normals = (queries.anchors[..., :3] @ R.mT + t)[valid], (queries.anchors[..., 3:6] @ R.mT)[valid]
        closeness = -0.5 * (torch.cdist(points, memory.surface[:, :3]) / POINT_SIGMA) ** 2
        closeness += NORMAL_SHARPNESS * (normals @ memory.surface[:, 3:].T - 1)
        agreement = ROTATION_SHARPNESS * ((outputs.R_object_view * R[:, None]).sum(dim=(2, 3)) - 3)
        dense = -(outputs.matches[valid] + closeness.clamp(min=-14)).logsumexp(dim=1).mean()
        return dense, -(outputs.confidence + agreement).logsumexp(dim=1).mean()

    def forward(self, *objects: tuple[Inputs, Tensor]) -> Tensor:
        losses = [self.of_object(*each) for each in objects]
        return torch.stack([dense + 0.3 * camera for dense, camera in losses]).mean()


def train_pose(out: Path, steps: int, objects: int, cache: Path, with_geometry: bool = True) -> None:
    try:
        dino = load_appearance()
    except OSError as error:
        raise InputError(f"{DINO[0]} cannot be loaded; download it on a machine that reaches Hugging Face") from error
    sheets = [packaging(np.random.default_rng(seed)) for seed in range(min(objects, SHEETS))]
    examples = cached_examples(cache, objects, lambda seed: example(seed, sheets[seed % len(sheets)], dino))
    torch.manual_seed(0)
    network = PoseNetwork(with_geometry)

    def batch_at(seed: int) -> tuple[tuple[Inputs, Tensor], ...]:
        rng = np.random.default_rng([3, seed])
        drawn = [examples[index] for index in rng.integers(objects, size=OBJECTS_A_STEP)]
        # The signs of principal axes are arbitrary.
        flipped = [FLIPS[rng.integers(4), :, None] * each["T_object_view"] for each in drawn]
        views = [Inputs(*(each[name].float() for name in Inputs._fields)) for each in drawn]
        return tuple(zip(views, flipped, strict=True))

    train(Loss(network), batch_at, steps, 1.5e-3, out.with_suffix(".checkpoint"), max_gradient=2)
    if processes().is_main_process:
        replace_bytes(out, save({name: x.half().cpu().contiguous() for name, x in network.state_dict().items()}))
