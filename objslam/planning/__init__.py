"""Grasps, placements and the room along a path."""
