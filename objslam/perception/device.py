"""Where the networks run, and in which precision."""

import logging
from functools import cache

import torch


@cache
def best_device() -> torch.device:
    """The GPU, unless there is none or this torch cannot run on it. `is_available` is true of one that is too old."""
    if torch.cuda.is_available():
        try:
            torch.ones(1, device="cuda").sum().item()
            return torch.device("cuda")
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            logging.getLogger("objslam").warning(f"This torch cannot use the GPU ({cause}), so the CPU is used.")
    return torch.device("cpu")


def fastest_type(device: torch.device) -> torch.dtype:
    """bfloat16 doubles the speed of convolutions where the processor has it, and ruins it where it is emulated."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
