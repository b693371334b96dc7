"""Running the system: its processes, checkpoints and calibration."""
