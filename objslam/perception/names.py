"""Objects by name, through SigLIP."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch

from objslam.core.frame import Frame, Masks
from objslam.geometry.arrays import Array
from objslam.geometry.cache import cached
from objslam.geometry.meshing import unit
from objslam.perception.pretrained import load_pretrained

REPOSITORY, SIDE, TOKENS = "google/siglip-base-patch16-224", 224, 64
PHRASES = ("{}", "a photo of a {}.", "a low resolution photo of a {} on a table.")
VIEWS = 3  # of each object in a map
# An object is what was asked for only if the words fit it nearly as well as the best of these do.
ORDINARY = (
    "mug",
    "bowl",
    "bottle",
    "can",
    "box",
    "book",
    "bag",
    "toy",
    "tool",
    "fruit",
    "plate",
    "pen",
    "jar",
    "cloth",
)
MIN_LOGIT, MIN_LEAD = -7.0, -1.0


class Match(NamedTuple):
    id: int
    score: float  # SigLIP's logit; it ranks the objects for one text
    fits: bool  # whether it is such a thing at all


def _portraits(colour: Array, mask: Array) -> Array:
    """Two crops in which neighbours do not take the name: one with its surroundings faded, and one on white."""
    pixels = mask.astype(np.uint8)
    left, top, width, height = cv2.boundingRect(pixels)
    zoom = SIDE / (1.2 * max(width, height))
    warp = np.array([[zoom, 0, SIDE / 2 - (left + width / 2) * zoom], [0, zoom, SIDE / 2 - (top + height / 2) * zoom]])
    colour = cv2.GaussianBlur(colour, (0, 0), 0.4 / zoom) if zoom < 0.7 else colour
    crop = cv2.warpAffine(colour, warp, (SIDE, SIDE), flags=cv2.INTER_CUBIC, borderValue=(128,) * 3).astype(np.float32)
    hull = cv2.fillConvexPoly(np.zeros_like(pixels), cv2.convexHull(cv2.findNonZero(pixels)), 1)
    own, outline = (
        cv2.GaussianBlur(cv2.warpAffine(each.astype(np.float32), warp, (SIDE, SIDE)), (0, 0), 2)[..., None]
        for each in (pixels, hull)
    )
    faded = 0.5 * cv2.GaussianBlur(crop, (0, 0), 6) + 64
    return np.array([faded + (2 * own).clip(0, 1) * (crop - faded), 255 + outline * (crop - 255)]).astype(np.uint8)


def _best_views(keyframes: Iterable[Frame]) -> dict[int, list[Frame]]:
    """For each label, the frames that show most of it. One that cuts it off counts for less."""
    seen = defaultdict[int, list[tuple[float, Frame]]](list)
    for frame in keyframes:
        if frame.masks is not None:
            labels = frame.masks.labels
            cut = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
            for label, area in zip(*np.unique(labels[labels > 0], return_counts=True), strict=True):
                seen[int(label)].append((area * (0.25 if label in cut else 1), frame))
    return {label: [frame for _, frame in sorted(views, key=lambda x: -x[0])[:VIEWS]] for label, views in seen.items()}


class Namer:
    """Downloads SigLIP (813 MB) on first use, unless `folder` holds it."""

    def __init__(self, folder: Path | None = None) -> None:
        self._model, self._tokenizer = load_pretrained("SiglipModel", "AutoTokenizer", REPOSITORY, folder)
        self._source, self._meanings = str(folder.resolve() if folder else REPOSITORY), dict[str, Array]()

    def _embedded(self, tower: torch.nn.Module, **inputs: torch.Tensor) -> Array:
        """The mean direction of a batch."""
        with torch.inference_mode():
            rows = tower(**{name: x.to(self._model.device) for name, x in inputs.items()}).pooler_output
        return unit(unit(rows.float().cpu().numpy()).sum(axis=0))

    def _meaning(self, text: str) -> Array:
        if text not in self._meanings:
            bare = text.strip().lower()
            bare = bare.partition(" ")[2] if bare.startswith(("the ", "a ", "an ")) else bare
            options = {"padding": "max_length", "max_length": TOKENS, "truncation": True, "return_tensors": "pt"}
            tokens = self._tokenizer([phrase.format(bare) for phrase in PHRASES], **options).input_ids
            self._meanings[text] = self._remembered(tokens.numpy(), self._model.text_model, input_ids=tokens)
        return self._meanings[text]

    def _remembered(self, key: Array, tower: torch.nn.Module, **inputs: torch.Tensor) -> Array:
        digest = hashlib.sha256(self._source.encode() + key.tobytes()).hexdigest()
        return cached("names", digest, lambda: {"embedding": self._embedded(tower, **inputs)})["embedding"]

    def _pixels(self, portraits: Array) -> torch.Tensor:
        return (torch.from_numpy(portraits).permute(0, 3, 1, 2) / 127.5 - 1).to(self._model.dtype)

    def _logits(self, look: Array, texts: Sequence[str]) -> Array:
        cosines = np.array([self._meaning(text) for text in texts]) @ look
        return np.asarray(cosines * np.exp(self._model.logit_scale.item()) + self._model.logit_bias.item())

    def named(self, colour: Array, masks: Masks, names: Sequence[str]) -> Masks:
        """With the best of the names as each mask's category."""
        categories = {}
        for label in np.unique(masks.labels[masks.labels > 0]).tolist():
            pixels = self._pixels(_portraits(colour, masks.labels == label))
            look = self._embedded(self._model.vision_model, pixel_values=pixels)
            categories[label] = names[int(self._logits(look, names).argmax())]
        return replace(masks, categories=categories)

    def find(self, keyframes: Iterable[Frame], text: str) -> list[Match]:
        """Every object in a run's keyframes, whose labels are its ids: those that fit first, and the best first."""
        matches = []
        for label, views in _best_views(keyframes).items():
            portraits = np.vstack([_portraits(x.colour, x.masks.labels == label) for x in views if x.masks])
            look = self._remembered(portraits, self._model.vision_model, pixel_values=self._pixels(portraits))
            asked, *ordinary = self._logits(look, [text, *ORDINARY]).tolist()
            matches.append(Match(label, asked, asked > max(MIN_LOGIT, max(ordinary) + MIN_LEAD)))
        return sorted(matches, key=lambda match: (not match.fits, -match.score))
