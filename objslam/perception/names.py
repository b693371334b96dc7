"""Objects by name, through SigLIP."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from objslam.core.frame import Masks
from objslam.core.map_object import MapObject
from objslam.core.portraits import SIDE, portrait
from objslam.errors import InputError, missing_extra
from objslam.geometry.arrays import Array
from objslam.geometry.cache import cached
from objslam.geometry.meshing import unit

with missing_extra("names", "finding objects by name"):
    import torch

    from objslam.perception.pretrained import load_pretrained

REPOSITORY, TOKENS = "google/siglip-base-patch16-224", 64
PHRASES = ("{}", "a photo of a {}.", "a low resolution photo of a {} on a table.")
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
    item: MapObject
    score: float  # SigLIP's logit; it ranks the objects for one text


def _isolated(picture: Array) -> Array:
    """Two forms of a portrait in which neighbours do not take the name: with them faded, and on white."""
    picture = cv2.resize(picture, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    crop, pixels = picture[..., :3].astype(np.float32), (2 * picture[..., 3].astype(int) > picture[..., 3].max())
    hull = cv2.fillConvexPoly(np.zeros(pixels.shape, np.uint8), cv2.convexHull(np.argwhere(pixels)[:, ::-1]), 1)
    own, outline = (cv2.GaussianBlur(each.astype(np.float32), (0, 0), 2)[..., None] for each in (pixels, hull))
    faded = 0.5 * cv2.GaussianBlur(crop, (0, 0), 6) + 64
    return np.array([faded + (2 * own).clip(0, 1) * (crop - faded), 255 + outline * (crop - 255)]).astype(np.uint8)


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
            pixels = self._pixels(_isolated(portrait(colour, masks.labels == label)))
            look = self._embedded(self._model.vision_model, pixel_values=pixels)
            categories[label] = names[int(self._logits(look, names).argmax())]
        return replace(masks, categories=categories)

    def find(self, objects: Iterable[MapObject], text: str) -> list[Match]:
        """Those that the words fit, the best first."""
        if not text.strip():
            raise InputError('there is nothing to look for; give some words, such as "the red mug"')
        matches = []
        for item in objects:
            if not item.portraits:
                raise InputError(f"object {item.id} has no pictures in this map; open its folder with Run.load")
            pictures = np.vstack([_isolated(each) for each in item.portraits])
            look = self._remembered(pictures, self._model.vision_model, pixel_values=self._pixels(pictures))
            asked, *ordinary = self._logits(look, [text, *ORDINARY]).tolist()
            matches += [Match(item, asked)] * (asked > max(MIN_LOGIT, max(ordinary) + MIN_LEAD))
        return sorted(matches, key=lambda match: -match.score)


shared_namer = lru_cache(1)(Namer)
