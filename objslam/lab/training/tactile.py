"""Calibrating a simulated tactile sensor."""

from pathlib import Path

from objslam.lab.simulation.gel import Gel
from objslam.perception.touch.calibration import BallPresses, calibrate_sensor
from objslam.perception.touch.sensor import TactileSensor


def calibrate_simulated(gel: Gel, count: int = 4, diameter_mm: float = 5.0) -> TactileSensor:
    """From its images alone, as a real one would be."""
    images = {Path(f"{index}.png"): image for index, image in enumerate(gel.ball_presses(diameter_mm / 1000, count))}
    return calibrate_sensor(BallPresses(images, {}, gel.photograph(), diameter_mm, gel.px_per_mm), gel.radius).sensor
