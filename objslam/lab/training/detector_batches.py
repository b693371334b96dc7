"""The detector's batches. Rendering is slower than learning, so each view is shown several times, never twice alike."""

import os
from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.data import DataLoader

from objslam.core.frame import Frame
from objslam.lab.simulation.clutter_views import ClutterViews
from objslam.lab.training.detector_loss import FIRST_OBJECT, LABELS, Batch
from objslam.lab.training.loop import processes
from objslam.perception.detection.layout import CATEGORIES, KINDS

CAPACITY = 8000  # views, at 0.6 MB each
CROP = (160, 192)
LIKED = (0.3, 0.4, 4.0, 1.5)  # as the middle of a crop, against one object: the first of KINDS


def example(frame: Frame, categories: tuple[str, ...], simulated: bool = True) -> Batch:
    """A batch of one labelled frame, with bytes for colour and labels."""
    assert frame.masks is not None
    renamed, names = np.zeros(int(frame.masks.labels.max()) + 1, np.uint8), np.zeros((LABELS, len(categories)), bool)
    free = iter(range(FIRST_OBJECT, LABELS))
    for label in np.flatnonzero(np.bincount(frame.masks.labels.ravel())[1:]) + 1:
        name = frame.masks.categories[int(label)]
        renamed[label] = KINDS.index(name) if name in KINDS[:FIRST_OBJECT] else next(free, 0)
        # What the simulator calls "other" may well be of one of a user's categories.
        names[renamed[label]] = [
            x == name or (simulated and name == "other" and x not in CATEGORIES) for x in categories
        ]
    camera = np.array(frame.camera[:4], np.float32)
    arrays = frame.colour.transpose(2, 0, 1), frame.depth[None], camera, renamed[frame.masks.labels], names
    return Batch(*(torch.from_numpy(np.ascontiguousarray(x))[None] for x in arrays))


def joined(batches: list[Batch]) -> Batch:
    """Smaller pictures are padded."""
    height, width = np.max([batch.labels.shape[1:] for batch in batches], axis=0).tolist()

    def padded(batch: Batch) -> Batch:
        margins = 0, width - batch.labels.shape[2], 0, height - batch.labels.shape[1]
        return batch._replace(**{name: pad(getattr(batch, name), margins) for name in ("colour", "depth", "labels")})

    return Batch(*map(torch.cat, zip(*map(padded, batches), strict=True)))


def cropped(batch: Batch, luck: torch.Generator) -> Batch:
    """Mostly round an object, a robot or a person, however small. Bare background costs as much and teaches less."""
    (height, width), crops = batch.labels.shape[1:], []
    for colour, depth, camera, labels, categories in zip(*batch, strict=True):
        areas = labels.flatten().bincount(minlength=LABELS).clamp(min=1)
        likings = torch.cat([torch.tensor(LIKED), torch.ones(LABELS - FIRST_OBJECT)]) * areas**-0.8
        liking = likings[labels.flatten().long()]
        row, column = divmod(int(liking.multinomial(1, generator=luck)), width)
        down, across = (0.15 + 0.7 * torch.rand(2, generator=luck)).tolist()
        top = min(max(row - int(down * CROP[0]), 0), height - CROP[0])
        left = min(max(column - int(across * CROP[1]), 0), width - CROP[1])
        images = (each[..., top : top + CROP[0], left : left + CROP[1]] for each in (colour, depth, labels))
        crops.append((next(images), next(images), camera - torch.tensor([0, 0, left, top]), next(images), categories))
    return Batch(*map(torch.stack, zip(*crops, strict=True)))


def varied(batch: Batch, luck: torch.Generator) -> Batch:
    """Mirrored, rescaled and recoloured, as the loss takes it. Now and then the colour or the depth is withheld."""

    def uniform(low: float, high: float, channels: int = 1) -> Tensor:
        return low + (high - low) * torch.rand(len(batch.depth), channels, 1, 1, generator=luck, device=luck.device)

    images, camera = [batch.colour, batch.depth, batch.labels[:, None]], batch.camera.clone()
    for axis, centre, chance in ((3, 2, 0.5), (2, 3, 0.12)):
        flipped = uniform(0, 1) < chance
        images = [torch.where(flipped, image.flip(axis), image) for image in images]
        camera[:, centre] = torch.where(
            flipped.flatten(), images[0].shape[axis] - 1 - camera[:, centre], camera[:, centre]
        )
    colour, depth, withheld = images[0] / 255, images[1] * uniform(-0.2, 0.2).exp(), uniform(0, 1)
    colour = colour.lerp(colour.roll(1, 1), (uniform(0, 1) < 0.2) * uniform(0, 1))
    colour = colour.mean(1, keepdim=True).lerp(colour, uniform(0.5, 1.3)).clamp(min=0) ** uniform(-0.3, 0.35).exp()
    dark = (withheld < 0.04) & (depth > 0).flatten(1).any(1).view(-1, 1, 1, 1)
    colour = colour * uniform(0.75, 1.25) * uniform(0.9, 1.1, 3) * torch.where(dark, uniform(0, 0.15), 1)
    grain = torch.randn(colour.shape, generator=luck, device=luck.device) * 0.025 * uniform(0, 1) ** 2
    colour = 255 * (colour + uniform(-0.04, 0.06) + grain).clamp(0, 1)
    return Batch(colour, depth * (withheld < 0.95), camera, images[2][:, 0].long(), batch.categories)


def _rendered(views: ClutterViews, categories: tuple[str, ...], count: int, seed: int) -> Batch:
    return joined([example(frame, categories) for frame in views.draw(np.random.default_rng([1, seed]), count)])


class ViewPool:
    """The latest simulated views, on the training's device. On a GPU, the spare cores render them."""

    def __init__(self, views: ClutterViews, categories: tuple[str, ...], steps: int, fresh: int) -> None:
        """Each step brings `fresh` new views."""
        self._render, self._steps, self._fresh = partial(_rendered, views, categories, fresh), steps, fresh
        state, self._capacity = processes(), fresh * min(steps, CAPACITY // fresh)
        # Rendering here also compiles the kernels once for all the workers.
        self._pool = Batch(*(x.new_empty(self._capacity, *x.shape[1:], device=state.device) for x in self._render(0)))
        self._arrivals: Iterator[Batch] | None = None
        self._added = 0

    def _start(self, seed: int) -> Iterator[Batch]:
        state = processes()
        seeds = range(seed, self._steps * state.num_processes, state.num_processes)
        workers = ((os.cpu_count() or 1) - 1) // state.num_processes
        if state.device.type == "cpu" or not workers:
            return map(self._render, seeds)
        cv2.setNumThreads(0)  # its threads do not survive a fork
        options = {
            "collate_fn": self._render,
            "pin_memory": True,
            "prefetch_factor": 8,
            "multiprocessing_context": "fork",
        }
        return iter(DataLoader(seeds, batch_size=None, num_workers=workers, **options))  # type: ignore[arg-type]

    def draw(self, seed: int, count: int, luck: torch.Generator) -> Batch:
        """Call it with the seeds that the training loop gives, in their order."""
        self._arrivals = self._arrivals or self._start(seed)
        start, self._added = self._added % self._capacity, self._added + self._fresh
        for kept, new in zip(self._pool, next(self._arrivals), strict=True):
            kept[start : start + self._fresh].copy_(new, non_blocking=True)
        chosen = torch.randint(min(self._added, self._capacity), (count,), generator=luck, device=luck.device)
        return Batch(*(x[chosen] for x in self._pool))
