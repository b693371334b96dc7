"""The training loop: one device or many, resumable."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from rich.progress import track

CHECKPOINTS = 40


def train(
    model: torch.nn.Module,
    batch_at: Callable[[int], tuple[Any, ...]],
    steps: int,
    learning_rate: float,
    checkpoint: Path,
    max_gradient: float,
) -> None:
    """Minimise `model(*batch_at(seed))`. A checkpoint left by an interrupted run with as many steps is continued."""
    accelerator = Accelerator()
    optimiser = torch.optim.AdamW(model.parameters(), learning_rate, weight_decay=1e-4, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, total_steps=steps, pct_start=0.05)
    wrapped, stepper = accelerator.prepare(model, optimiser)
    parts = {"model": model, "optimiser": optimiser, "schedule": schedule}
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        if saved["schedule"]["total_steps"] == steps:
            for name, part in parts.items():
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
            torch.save({name: part.state_dict() for name, part in parts.items()}, partial)  # type: ignore[attr-defined]
            partial.replace(checkpoint)
    if accelerator.is_main_process:
        checkpoint.unlink(missing_ok=True)
