"""Tactile depth on sensors that the network never met: real ball presses, and the taxim renderer's pictures."""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import print_header, print_row
from objslam import TactileSensor
from objslam.geometry.arrays import Array
from objslam.io.sources.ball_presses import read_ball_presses
from objslam.perception.touch.calibration import BallPresses, calibrate_sensor
from objslam.perception.touch.circles import Circle, fit_sphere
from objslam.perception.touch.sensor import sensor_grid

MICRONS = 1e6
# The ball's diameter and the pixels in a millimetre. Those of digit_depth are not published, and are guesses.
REAL = {
    "dim_digit": (8.8, 18.48),
    "fots_gelsight": (4.7, 19.58),
    "fots_digit": (4.7, 19.58),
    "ball_taxim": (4.0, 16.95),
    "digit_depth": (6.0, 18.5),
}


def spread_out(places: dict[Path, Circle], count: int, rng: np.random.Generator) -> list[Path]:
    """As someone would press who was told to go all over the gel."""
    paths, centres = list(places), np.array([each[:2] for each in places.values()])
    gaps, chosen = 1e3 + rng.random(len(paths)), []
    for _ in range(count):
        chosen.append(paths[index := int(gaps.argmax())])
        gaps = np.minimum(gaps, np.linalg.norm(centres - centres[index], axis=1))
    return chosen


def real_rows(name: str, folder: Path, draws: int) -> None:
    """Every fourth press is held back, and is judged inside its source's circle, or else the one that is found."""
    presses = read_ball_presses(folder / name, None, *REAL[name])
    circles = {path: check.circle for path, check in calibrate_sensor(presses).checks.items()}
    if (rough := folder / name / "rough_circles.csv").exists():
        rows = np.loadtxt(rough, str, delimiter=",", skiprows=1)
        presses.circles.update({folder / name / "presses" / row[0]: Circle(*row[1:].astype(float)) for row in rows})
    circles = {path: presses.circles.get(path, circle) for path, circle in circles.items()}
    tested, ball = sorted(circles)[::4], presses.ball_diameter_mm / 2 * presses.px_per_mm
    others = {path: circle for path, circle in circles.items() if path not in tested}
    for count in sorted({4, min(16, len(others)), min(23, len(others))}):
        fits, seconds = [], []
        for draw in range(draws if count < len(others) else 1):
            images = {path: presses.images[path] for path in spread_out(others, count, np.random.default_rng(draw))}
            start, sensor = time.process_time(), calibrate_sensor(presses._replace(images=images, circles={})).sensor
            seconds.append(time.process_time() - start)
            fits += [
                fit_sphere(sensor.imprint(presses.images[x]).depth / sensor.pixel, circles[x], ball) for x in tested
            ]
        departures, shares = [np.abs(x.gaps).mean() * sensor.pixel * MICRONS for x in fits], [x.share for x in fits]
        print_row(name, count, np.mean(departures), max(departures), min(shares), max(shares), np.mean(seconds))
    blank = TactileSensor(presses.background, presses.px_per_mm)
    near = sum(blank.imprint(presses.images[path]).contact[int(y), int(x)] for path, (x, y, _) in circles.items())
    print_row(name, 0, f"{near} of {len(presses.images)} contacts found in place", "", "", "", "")


def _shapes(x: Array, y: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Heights in millimetres, of a ball, a rod, a cube's corner, a cone and a coin."""
    for _ in range(4):
        angle, (dx, dy) = rng.uniform(0, 7), rng.uniform(-3, 3, 2)
        u, v = (x - dx) * np.cos(angle) + (y - dy) * np.sin(angle), (y - dy) * np.cos(angle) - (x - dx) * np.sin(angle)
        yield -(u * u + v * v) / 12
        yield -u * u / 5 - v * v / 60
        yield -0.7 * np.maximum(u, 0.87 * np.abs(v) - 0.5 * u)
        yield -0.35 * np.hypot(u, v)
        yield -0.6 * np.maximum(np.hypot(u, v) - 2.5, 0)


def taxim_row(name: str, presses: int) -> None:
    """It needs `pip install taxim[jax-cpu]`."""
    import taxim

    renderer, rng = taxim.Taxim(getattr(taxim, f"CALIB_{name.upper()}"), backend="jax"), np.random.default_rng(0)
    size, pixel = (renderer.height, renderer.width), renderer.sensor_params.pixmm
    (x, y), rest = sensor_grid(size, pixel), np.array(renderer._TaximJax__get_gel_map(size))

    def pressed(heights: Array, depth: float) -> tuple[Array, Array]:
        reach = (-heights - (-heights - rest).min() - depth).astype(np.float32)
        gel = np.array(renderer._TaximJax__compute_gel_pad_deformation(reach)[0])
        return (255 * renderer.render(reach)).clip(0, 255).astype(np.uint8), (rest - gel) / 1000

    places = rng.uniform(-1, 1, (presses, 2)) + np.resize([[-4, -3], [4, 3], [-4, 3], [4, -3], [0, 0]], (presses, 2))
    balls = (np.sqrt(np.maximum(2.5**2 - (x - a) ** 2 - (y - b) ** 2, 0)) for a, b in places)
    images = {Path(str(k)): pressed(np.where(each > 0, each, -9), 0.9)[0] for k, each in enumerate(balls)}
    sensor = calibrate_sensor(BallPresses(images, {}, pressed(0 * x, -9)[0], 5, 1 / pixel)).sensor
    errors = []
    for image, truth in (pressed(each, rng.uniform(0.5, 1.0)) for each in _shapes(x, y, rng)):
        errors.append(np.abs(sensor.imprint(image).depth - truth)[truth > truth.max() / 2].mean() * MICRONS)
    print_row(name, presses, np.mean(errors), max(errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder with real/touch/")
    parser.add_argument("--taxim", action="store_true")
    parser.add_argument("--draws", type=int, default=4, help="of the presses to calibrate with")
    arguments = parser.parse_args()
    if arguments.data:
        print_header("sensor", "presses", "departure, µm", "worst", "least share of height", "most", "CPU seconds")
        for name in REAL:
            real_rows(name, arguments.data / "real/touch", arguments.draws)
    if arguments.taxim:
        print_header("taxim", "presses", "depth error, µm", "worst")
        for name in ("gelsight", "gelsight_mini"):
            taxim_row(name, 4)


if __name__ == "__main__":
    main()
