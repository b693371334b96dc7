"""Export the stages of `perception.torch_stages` to ONNX: `python -m objslam.lab.training.export`."""

from pathlib import Path
from typing import Any

import onnx
import onnxscript.optimizer
import torch
from torch import Tensor
from torch.export import Dim

from objslam.perception.pose.views import PATCH, SAMPLES, SIDE, TEMPLATES, TOKENS
from objslam.perception.stages import GRAPHS
from objslam.perception.torch_stages import STAGES

UP_TO_THE_USER = "head.categories.weight", "head.categories.bias"  # they have a row for each category


def _examples() -> dict[str, list[tuple[Tensor, tuple[int, ...]]]]:
    """Each stage's inputs, with their axes that vary."""
    picture = [
        (torch.zeros(240, 320, 3, dtype=torch.uint8), (0, 1)),
        (torch.ones(240, 320), (0, 1)),
        (torch.ones(4), ()),
    ]
    maps = [(each.contiguous(), (2, 3)) for each in STAGES["detector_trunk"]().eval()(*(x for x, _ in picture))[3:]]
    crops = torch.zeros(TEMPLATES, PATCH * SIDE, PATCH * SIDE, 3, dtype=torch.uint8)
    views = [
        *STAGES["appearance"]()(crops),
        torch.ones(TEMPLATES, TOKENS, SAMPLES**2, 7),
        torch.ones(TEMPLATES, TOKENS, 7),
    ]
    templates = [*views, torch.ones(TEMPLATES, 4, 4)]
    *memory, descriptors, _ = STAGES["pose_templates"]().eval()(*templates)
    return {
        "detector_trunk": picture,
        "detector_head": [(torch.zeros(7, dtype=torch.int64), (0,)), (torch.ones(7, 4), (0,)), *maps],
        "appearance": [(crops, (0,))],
        "pose_templates": [(each, ()) for each in templates],
        "pose_query": [
            *((x.clone(), ()) for x in [*(y[:1] for y in views), *memory]),
            (descriptors.flatten(0, 1), (0,)),
        ],
    }


def _without_weights(graph: Any, names: set[str]) -> list[str]:
    """Returns those that must be given to load it."""
    for each in [each for each in graph.initializer if each.name in names]:
        if each.name in UP_TO_THE_USER:
            graph.input.append(onnx.helper.make_tensor_value_info(each.name, each.data_type, ["kinds", *each.dims[1:]]))
            graph.initializer.remove(each)
        else:
            each.ClearField("raw_data")
            each.data_location = onnx.TensorProto.EXTERNAL
            each.external_data.add(key="location", value="given")
    for each in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        each.ClearField("metadata_props")  # these hold the paths of the source
    for each in graph.output:
        each.type.tensor_type.ClearField("shape")
    graph.ClearField("value_info")
    return [each.name for each in graph.initializer if each.name in names]


@torch.no_grad()
def export(folder: Path = GRAPHS) -> None:
    folder.mkdir(exist_ok=True)
    for name, inputs in _examples().items():
        module, varying = STAGES[name]().eval(), [dict.fromkeys(axes, Dim.DYNAMIC) for _, axes in inputs]
        # Optimising would fold the weights into one another. The runtime does that once it has them.
        program = torch.onnx.export(
            module, tuple(x for x, _ in inputs), dynamic_shapes=varying, optimize=False, verbose=False
        )
        assert program is not None
        onnxscript.optimizer.inline(program.model)
        onnxscript.optimizer.remove_unused_nodes(program.model)
        model = program.model_proto
        (folder / f"{name}.txt").write_text("\n".join(_without_weights(model.graph, set(module.state_dict()))) + "\n")
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())


if __name__ == "__main__":
    export()
