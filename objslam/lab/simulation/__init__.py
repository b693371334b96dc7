"""Tabletop scenes with ground truth."""
