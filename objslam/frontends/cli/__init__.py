"""The objslam command."""
