"""The training loop: one device or many, resumable."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, PartialState
from accelerate.utils import send_to_device
from rich.progress import track
from safetensors.torch import load_file, save_file
from torch import Tensor

from objslam.perception.device import best_device

CHECKPOINTS = 40
ADAM = functools.partial(torch.optim.AdamW, weight_decay=1e-4, fused=True)


def processes() -> PartialState:
    """This process among those that torchrun started, if it did."""
    return PartialState(cpu=best_device().type == "cpu")


def cached_examples(folder: Path, count: int, make: Callable[[int], dict[str, Tensor]]) -> list[dict[str, Tensor]]:
    """Make those that the folder lacks, sharing the work among the processes."""
    state, paths = processes(), [folder / f"{index}.safetensors" for index in range(count)]
    folder.mkdir(parents=True, exist_ok=True)
    missing = [path for path in paths[state.process_index :: state.num_processes] if not path.exists()]
    for path in track(missing, "Simulating", disable=not (missing and state.is_main_process)):
        save_file(make(int(path.stem)), path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)
    state.wait_for_everyone()
    return [load_file(path) for path in paths]


def train(
    model: torch.nn.Module,
    batch_at: Callable[[int], tuple[Any, ...]],
    steps: int,
    learning_rate: float,
    checkpoint: Path,
    max_gradient: float,
    make_optimiser: Callable[..., torch.optim.Optimizer] = ADAM,
) -> None:
    """Minimise `model(*batch_at(seed))`. An interrupted run's checkpoint is continued, if steps and sizes agree."""
    accelerator = Accelerator(
        cpu=best_device().type == "cpu", kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)]
    )
    optimiser = make_optimiser(model.parameters(), learning_rate)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, total_steps=steps, pct_start=0.05)
    wrapped, stepper = accelerator.prepare(model, optimiser)
    parts = {"model": model, "optimiser": optimiser, "schedule": schedule}
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    recipe = f"{steps} {[tuple(x.shape) for x in model.state_dict().values()]}"
    saved = torch.load(checkpoint, map_location="cpu", weights_only=True) if checkpoint.exists() else {}
    for name, part in parts.items() if saved.get("recipe") == recipe else ():
        part.load_state_dict(saved[name])  # type: ignore[attr-defined]
    for step in track(range(schedule.last_epoch, steps), "Training", disable=not accelerator.is_main_process):
        batch = batch_at(step * accelerator.num_processes + accelerator.process_index)
        loss = wrapped(*send_to_device(batch, accelerator.device))
        stepper.zero_grad()
        accelerator.backward(loss)
        accelerator.clip_grad_norm_(model.parameters(), max_gradient)
        stepper.step()
        schedule.step()
        if (step + 1) % max(steps // CHECKPOINTS, 1) == 0 and accelerator.is_main_process:
            partial = checkpoint.with_suffix(".partial")
            torch.save({name: part.state_dict() for name, part in parts.items()} | {"recipe": recipe}, partial)  # type: ignore[attr-defined]
            partial.replace(checkpoint)
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        checkpoint.unlink(missing_ok=True)
