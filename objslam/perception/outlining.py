"""A mask from clicks or a box, through SAM 2.1."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from objslam.errors import InputError, missing_extra
from objslam.geometry.arrays import Array

with missing_extra("names", "outlining from a click or a box"):
    import torch

    from objslam.perception.pretrained import load_pretrained

REPOSITORY = "facebook/sam2.1-hiera-tiny"
NEARLY_AS_GOOD, MAX_SHARE = 0.25, 0.25
Pixel = tuple[float, float]


class Pointing(NamedTuple):
    """Which object is meant."""

    on: Sequence[Pixel] = ()
    off: Sequence[Pixel] = ()  # pixels that are not on it
    box: Sequence[float] | None = None  # left, top, right and bottom

    def check(self, height: int, width: int) -> None:
        on, off, box = self
        if not on and box is None:
            raise InputError("nothing says which object is meant; click on it, or give a box round it")
        if box is not None and not (box[0] < box[2] and box[1] < box[3]):
            raise InputError("the box is empty; give its left, top, right and bottom, in that order")
        if not all(0 <= x <= width and 0 <= y <= height for x, y in [*on, *off, *np.reshape(box or (), (-1, 2))]):
            raise InputError(f"a click or the box is outside the {width}x{height} picture; count from its top left")


class Outliner:
    """Downloads SAM 2.1-tiny (156 MB) on first use, unless `folder` holds it."""

    def __init__(self, folder: Path | None = None) -> None:
        self._model, self._processor = load_pretrained("Sam2Model", "Sam2Processor", REPOSITORY, folder)

    @torch.inference_mode()
    def __call__(self, colour: Array, pointing: Pointing) -> Array:
        (height, width), (on, off, box) = colour.shape[:2], pointing
        pointing.check(height, width)
        prompts: dict[str, list] = {"input_boxes": [[list(box)]]} if box else {}
        if on or off:
            prompts |= {
                "input_points": [[[list(x) for x in (*on, *off)]]],
                "input_labels": [[[1] * len(on) + [0] * len(off)]],
            }
        inputs = self._processor(images=colour, return_tensors="pt", **prompts).to(self._model.device)
        inputs["pixel_values"] = inputs["pixel_values"].to(self._model.dtype)
        found = self._model(**inputs, multimask_output=box is None and len(on) + len(off) == 1)
        masks = self._processor.post_process_masks(found.pred_masks.float().cpu(), [[height, width]])[0][0].numpy()
        # One click may mean a logo, its object or the table. A large outline that is not the table's is the object.
        scores, shares = found.iou_scores[0, 0].float().cpu().numpy(), masks.mean(axis=(1, 2))
        likely = (scores > scores.max() - NEARLY_AS_GOOD) & (shares < MAX_SHARE)
        return np.asarray(masks[(shares * likely).argmax() if likely.any() else scores.argmax()])
