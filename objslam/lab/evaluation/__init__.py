"""Errors of a run against ground truth."""
