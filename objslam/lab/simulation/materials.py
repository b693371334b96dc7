"""Random materials for each look that a part can have."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from objslam.geometry.arrays import Array
from objslam.lab.simulation import prints
from objslam.lab.simulation.prints import random_colour

MATERIAL = np.dtype(
    [
        ("tints", "f4", (6, 3)),  # of the six sides
        ("own", "f4", (3, 3)),  # takes the mesh's own colours to a tint, unless it is zero
        ("cuts", "f4", (3, 4)),  # planes in the unit cube, beyond which it has another colour
        ("cut_tints", "f4", (3, 3)),
        ("lining", "f4", (4,)),  # the colour inside a vessel, and whether it has one
        ("inks", "i4", (6,)),  # each side's tile
        ("ink", "f4", (6,)),  # and how much of it shows
        ("channels", "i4", (3,)),  # the order of the tiles' colours
        ("band", "f4", (2,)),  # the heights between which a label is wrapped round, unless they are equal
        ("grain_tile", "i4"),
        ("grain", "f4"),
        ("grain_size", "f4"),  # of its tile, in metres
        ("crinkle_tile", "i4"),
        ("crinkle", "f4"),
        ("gloss", "f4"),
        ("sharpness", "f4"),  # of its highlights
        ("metal", "f4"),
        ("mirror", "f4"),  # how much of its neighbours it reflects
    ],
    align=True,
)
# The chance that an object of a kind is printed.
PRINTED = {
    "box": 0.85,
    "book": 0.85,
    "bag": 0.85,
    "blister": 0.95,
    "can": 0.8,
    "bottle": 0.75,
    "mug": 0.35,
    "cup": 0.35,
}
WOOD, CARDBOARD, SKIN = np.array([190, 145, 100]), np.array([170, 130, 90]), np.array([225, 170, 140])


class Paintbox:
    def __init__(self, rng: Generator, count: int) -> None:
        """`count` is the number of packaging prints."""
        groups = {prints.package_face: count, prints.grain: count // 3, prints.markers: 4, prints.crinkles: 6}
        self.tiles = np.array([make(rng) for make, number in groups.items() for _ in range(number)])
        ends = np.cumsum([0, *groups.values()]).tolist()
        self._faces, self._grains, self._markers, self._crinkles = pairwise(ends)

    def materials(self, rng: Generator, looks: list[str]) -> Array:
        """Words after a look's first only tell its wearers apart."""
        table = np.zeros(len(looks), MATERIAL)
        table["inks"] = rng.integers(*self._faces, (len(looks), 6))
        table["channels"] = rng.random((len(looks), 3)).argsort(axis=1)
        table["grain_tile"], table["crinkle_tile"] = (
            rng.integers(*x, len(looks)) for x in (self._grains, self._crinkles)
        )
        table["grain"], table["gloss"] = rng.random((2, len(looks))) ** [[5], [2]] * [[0.6], [1]]
        table["grain_size"], table["sharpness"] = np.exp(rng.uniform([-2, 2], [-0.3, 5], (len(looks), 2))).T
        theme = random_colour(rng) if rng.random() < 0.1 else None  # now and then colour tells little apart
        for index, (material, look) in enumerate(zip(table, looks, strict=True)):
            material["tints"] = random_colour(rng) if theme is None else theme * rng.uniform(0.85, 1.1)
            word, *rest = look.split()
            if word == "object":
                self._paint_object(rng, material, rest[0])
                if index and looks[index - 1].split()[:2] == [word, rest[0]] and rng.random() < 0.4:
                    table[index] = table[index - 1]  # two of one product
            else:
                self._paint_scenery(rng, material, word)
        return table

    def _paint_object(self, rng: Generator, material: np.void, kind: str) -> None:
        if kind == "scan" or (kind in ("file", "slender") and rng.random() < 0.5):
            hue = np.eye(3)[material["channels"]] if rng.random() < 0.5 else np.eye(3)
            material["own"] = hue * (rng.uniform(0.8, 1.2) if kind == "scan" else material["tints"][0] / 500 + 0.6)
        for cut in range(0 if kind == "scan" else rng.choice(4, p=[0.45, 0.27, 0.18, 0.1])):
            round_ = kind in ("mug", "cup", "bowl", "bottle", "can", "pen")
            normal = np.eye(3)[2 if round_ else rng.integers(3)] * (1 if cut == 0 else rng.choice([-1, 1]))
            material["cuts"][cut] = [*normal, rng.uniform(0.3 if round_ and kind != "pen" else 0, 0.48)]
            material["cut_tints"][cut] = random_colour(rng)
        if kind in ("mug", "cup", "bowl") and rng.random() < 0.4:
            material["lining"] = [*(random_colour(rng) if rng.random() < 0.5 else [230] * 3), 1]
        if rng.random() < PRINTED.get(kind, 0.0 if kind == "scan" else 0.18):
            material["ink"] = 1 if rng.random() < 0.75 else rng.uniform(0.3, 1)
            if kind in ("can", "bottle", "mug", "cup", "bowl"):
                material["band"] = rng.uniform(0.02, 0.25), rng.uniform(0.5, 0.75 if kind == "bottle" else 0.98)
            elif rng.random() < 0.4:
                material["inks"] = material["inks"][0]
        if kind in ("box", "book") and rng.random() < 0.4:
            material["tints"] = [random_colour(rng) for _ in range(6)]
            material["ink"] *= rng.random(6) < 0.6
        if kind == "book" and rng.random() < 0.6:  # the edges of its pages
            material["tints"][:3], material["ink"][:3], material["cuts"] = rng.uniform(190, 245), 0, 0
        if kind == "box" and rng.random() < 0.1:
            material["tints"], material["ink"] = CARDBOARD * rng.normal(1, 0.08), rng.uniform(0, 0.4)
        if kind in ("bag", "blister", "cloth") or rng.random() < 0.1:
            material["crinkle"], material["gloss"] = rng.uniform(0.1, 0.6), rng.uniform(0.3, 1) * (kind != "cloth")
        if rng.random() < 0.1:  # plain black or grey, as robots are
            material["tints"], material["ink"], material["cuts"], material["own"] = (
                15 + 225 * rng.random() ** 3,
                0,
                0,
                0,
            )
        if rng.random() < (0.35 if kind == "slender" else 0.06):
            material["metal"], material["tints"], material["gloss"] = 1, rng.uniform(130, 230), 1

    def _paint_scenery(self, rng: Generator, material: np.void, look: str) -> None:
        grey, shade = np.full(3, rng.uniform(25, 245)), rng.normal(1, 0.05, 3)
        if look in ("table", "surface", "mat", "furniture"):
            material["tints"] = (material["tints"][0], grey, WOOD * rng.uniform(0.4, 1.3) * shade)[rng.integers(3)]
            material["grain"], material["grain_size"] = rng.random() ** 1.5, np.exp(rng.uniform(-1.4, 0.5))
            material["gloss"] *= 0.5
            material["ink"] = rng.random() < {"furniture": 0.25, "mat": 0.3}.get(look, 0.03)
            material["mirror"] = rng.uniform(0.1, 0.4) * (look != "furniture" and rng.random() < 0.15)
        elif look == "markers":
            material["inks"], material["ink"] = rng.integers(*self._markers), 1
        elif look == "tote":
            strong = rng.permutation([rng.uniform(120, 230), rng.uniform(20, 150), rng.uniform(10, 50)])
            material["tints"] = (material["tints"][0], grey, strong)[rng.integers(3)]
            material["mirror"], material["crinkle"] = rng.uniform(0, 0.3) * (rng.random() < 0.4), rng.uniform(0, 0.08)
        elif look == "carton":
            material["tints"], material["gloss"] = CARDBOARD * rng.uniform(0.5, 1.2) * shade, 0.05
            material["ink"] = 0.3 * (rng.random(6) < 0.1)
        elif look == "metal":
            material["tints"], material["metal"], material["mirror"] = 130 + grey / 2, rng.random(), rng.uniform(0, 0.6)
        elif look == "housing" and rng.random() < 0.7:
            material["tints"] = grey
        elif look in ("dark", "hair"):
            material["tints"] = (WOOD if look == "hair" else 120) * rng.uniform(0.25, 0.8) ** 2 * shade
            material["crinkle"] = 0.4 * (look == "hair")
        elif look == "skin":
            material["tints"], material["gloss"], material["grain"] = SKIN * rng.uniform(0.35, 1.1) * shade, 0.1, 0.05
        elif look in ("clothes", "trousers"):
            material["crinkle"], material["gloss"], material["grain"] = rng.uniform(0.2, 0.7), 0, rng.random() ** 3
            material["ink"] = 0.7 * (rng.random(6) < 0.1)
