"""Parallel-jaw grasps, and what surrounds the objects."""
