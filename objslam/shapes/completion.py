"""The whole shape of any object, from what the completion network makes of its views and presses."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from objslam.geometry.arrays import Array
from objslam.geometry.field import Field, grid_field, skin, values
from objslam.geometry.solid_grid import as_distance, one_piece, resampled
from objslam.geometry.transforms import about_z, apply, invert, rigid
from objslam.shapes.cloud import Cloud
from objslam.shapes.estimate import Estimate
from objslam.shapes.network import Network
from objslam.shapes.shape import CompletedShape, Likeness
from objslam.shapes.volume import Grid, counted, mean_sight
from objslam.shapes.volume_layout import (
    FREE,
    HALF_WALL,
    HIDDEN_DEPTH,
    IN_OUTLINE,
    MARGIN,
    MEASURED,
    MOST_VIEWS,
    PRESSED,
    SATURATION,
)

MIN_VOXEL, STRAY_SHARE = 0.001, 0.003
COARSE, FINE, BLOCK, LEAST_BLOCKS = 30_000, 110_000, 8, 2  # cells
MIRRORS = ((), (0,), (1,), (0, 1))
UNDER_GROUND = 0.5  # of the margin
GROWTH, GROWTHS = 0.35, 2  # a grid that the shape runs out of grows by this share on that side, this often at most
BORDER = 3  # cells around the shape in its field
LEAST_SUPPORT = 4.0  # about the measured cells that make a loose piece a part, and not noise
RESTING_GAP = 0.004
LIKENESS_ERROR = 0.003  # of a category's shape that does not quite fit


def _box(cloud: Cloud) -> tuple[Array, Array, Array]:
    """A heading along what was seen; its bounds there; and those with the space behind it."""
    x, y = np.linalg.eigh(np.cov(cloud.points[:, :2].T))[1][:, 1]
    turn = about_z(np.arctan2(y, x))
    box = np.quantile(cloud.points @ turn[:3, :3], [STRAY_SHARE, 1 - STRAY_SHARE], axis=0)
    if len(pressed := cloud.presses.points @ turn[:3, :3]):
        box = np.array([np.minimum(box[0], pressed.min(axis=0)), np.maximum(box[1], pressed.max(axis=0))])
    longest = max(float(np.ptp(box, axis=0).max()), 10 * MIN_VOXEL)
    sight = mean_sight(cloud.views, cloud.points.mean(axis=0)) @ turn[:3, :3]
    behind, margin = (HIDDEN_DEPTH * longest * sight, MARGIN) if cloud.has_depth else (0 * sight, 2 * MARGIN)
    seen, box = box, box + np.array([behind.clip(max=0) - margin * longest, behind.clip(min=0) + margin * longest])
    box[0, 2] = max(box[0, 2], min(cloud.low, 0) - UNDER_GROUND * MARGIN * longest)
    return turn, seen, box


def _grid(turn: Array, box: Array, cells: int) -> Grid:
    """About that many cubic cells over the box, in blocks of the size that the network takes."""
    extent = np.ptp(box, axis=0)
    voxel = max(float(extent.prod() / cells) ** (1 / 3), MIN_VOXEL)
    size = BLOCK * np.maximum(np.ceil(extent / voxel / BLOCK - 0.3), LEAST_BLOCKS).astype(int)
    voxel = max(float((extent / (size - 1)).max()), MIN_VOXEL)
    return Grid(turn @ rigid(None, box.mean(axis=0) - voxel * (size - 1) / 2), voxel, tuple(size))


class _Guess(NamedTuple):
    """Lengths are in cells."""

    grid: Grid
    cells: Array
    distances: Array
    errors: Array

    @property
    def heights(self) -> Array:
        return self.grid.T_ground_grid[2, 3] / self.grid.voxel + np.arange(self.grid.size[2])

    def open_sides(self) -> Array:
        inside = (self.distances < 0) & (self.heights > 1)
        return np.array([[inside.take(end, axis).any() for axis in range(3)] for end in (0, -1)])


def _guess(network: Network, grid: Grid, cloud: Cloud, mirrors: tuple[tuple[int, ...], ...] = ((),)) -> _Guess:
    """The mean of what the network makes of the views, and of their images in mirrors across those axes."""
    views = [cloud.views[i] for i in np.unique(np.linspace(0, len(cloud.views) - 1, MOST_VIEWS).round().astype(int))]
    (cells, conditions), answers = counted(grid, views, cloud.presses), []
    for axes in mirrors:
        signs = np.where(np.isin(range(len(conditions)), axes), -1, 1)
        answers.append([np.flip(each, axes) for each in network(np.flip(cells, axes), signs * conditions)])
    saturated, errors = np.mean(answers, axis=0)
    return _Guess(grid, cells, saturated / np.sqrt(np.maximum(1 - (saturated / SATURATION) ** 2, 0.1)), errors)


def _sharpened(network: Network, coarse: _Guess, cloud: Cloud, turn: Array, seen: Array) -> _Guess:
    """Finer cells show what was measured better, and what is hidden worse. Each counts by the error that it expects."""
    corner, inside = coarse.grid.T_ground_grid[:3, 3] @ turn[:3, :3], np.argwhere(coarse.distances < 0.5)
    places = np.vstack([seen, corner + coarse.grid.voxel * inside])
    grid = _grid(turn, np.quantile(places, [0, 1], axis=0) + coarse.grid.voxel * np.array([[-2], [2]]), FINE)
    fine, ratio = _guess(network, grid, cloud), coarse.grid.voxel / grid.voxel
    start = (grid.T_ground_grid[:3, 3] @ turn[:3, :3] - corner) / coarse.grid.voxel
    distances, errors = (ratio * resampled(each, start, 1 / ratio, grid.size) for each in coarse[2:])
    trust = 1 / (1 + (fine.errors / errors) ** 4)
    distances += trust * (fine.distances - distances)
    return _Guess(grid, fine.cells, distances, errors + trust * (fine.errors - errors))


def _with_likeness(guess: _Guess, field: Field, T_field_ground: Array) -> _Guess:
    """A category's shape knows the hidden parts better. It gives way where the network is sure, or space is empty."""
    grid = guess.grid
    nodes = apply(T_field_ground @ grid.T_ground_cells, np.moveaxis(np.indices(grid.size, float), 0, -1).reshape(-1, 3))
    known = values(field, nodes).reshape(grid.size) / grid.voxel
    known -= (HALF_WALL + ndimage.minimum_filter(known, 5)).clip(0, HALF_WALL) * (known < 1.5)
    informed = ndimage.gaussian_filter(guess.cells[..., MEASURED] + guess.cells[..., PRESSED], 1.5)
    trust = (5 * informed).clip(0, 1) / (1 + (guess.errors * grid.voxel / LIKENESS_ERROR) ** 4)
    trust = np.maximum(trust, (guess.cells[..., FREE] > 0.3) & (guess.distances > 0))
    distances = known + trust * (guess.distances - known)
    return guess._replace(distances=distances, errors=np.minimum(guess.errors, LIKENESS_ERROR / grid.voxel))


def _solid(guess: _Guess, lowest: float) -> Array:
    """With a border. Matter may reach a little under the lowest height, as its mesh is flattened there."""
    cells, solid = guess.cells, np.maximum(guess.distances, lowest / guess.grid.voxel - guess.heights - 1.5)
    solid = np.pad(solid, BORDER, constant_values=1.0).astype(np.float32)
    support = np.pad(cells[..., MEASURED] + cells[..., PRESSED] + 0.1 * cells[..., IN_OUTLINE], BORDER)
    if solid.min() >= 0:  # too little was seen for any place to be surely inside
        solid -= solid.min() + 0.5
    return one_piece(solid, support, LEAST_SUPPORT, np.pad(cells[..., FREE] > cells[..., MEASURED], BORDER))


def complete(
    network: Network, cloud: Cloud, T_world_ground: Array, category: str, finely: bool, likeness: Likeness | None = None
) -> Estimate:
    """Its frame is level, under its middle, with x along its longest side. `likeness` is placed in the world."""
    turn, seen, box = _box(cloud)
    for _ in range(1 + GROWTHS * finely):
        guess = _guess(network, _grid(turn, box, COARSE), cloud, MIRRORS if finely else MIRRORS[:1])
        if not (sides := guess.open_sides()).any():
            break
        box = box + GROWTH * np.ptp(box, axis=0) * sides * [[-1], [1]]
    if likeness is not None:
        T = invert(likeness.T_field_frame @ T_world_ground @ turn)
        seen = np.vstack([seen, apply(T, skin(likeness.field)[0])])
    guess = _sharpened(network, guess, cloud, turn, seen) if finely else guess
    if likeness is not None:
        guess = _with_likeness(guess, *likeness.within(T_world_ground))
    grid, solid, errors = guess.grid, _solid(guess, min(cloud.low + guess.grid.voxel, 0)), guess.errors
    (tight,) = ndimage.find_objects((solid < 0).view(np.uint8))
    window = tuple(slice(max(each.start - BORDER, 0), each.stop + BORDER) for each in tight)
    solid, errors = as_distance(solid[window]), np.pad(errors, BORDER, "edge")[window]

    corner = grid.voxel * (np.array([each.start for each in window]) - BORDER)
    bounds = corner + np.outer([0, grid.voxel], np.subtract(solid.shape, 1))
    lowest = bounds[0, 2] + grid.voxel * (np.arange(solid.shape[2]) + solid)[solid < 0].min()
    resting = -3 * grid.voxel < lowest + grid.T_ground_grid[2, 3] < max(RESTING_GAP, grid.voxel)
    origin = np.append(bounds.mean(axis=0)[:2], -grid.T_ground_grid[2, 3] if resting else lowest)
    field, doubt = (grid_field(each * grid.voxel, bounds - origin) for each in (solid, errors))
    T_world_object = T_world_ground @ grid.T_ground_grid @ rigid(None, origin)
    likeness = likeness and likeness.within(T_world_object)
    return Estimate(
        CompletedShape(category, field, doubt, likeness), T_world_object, "resting" if resting else "raised"
    )
