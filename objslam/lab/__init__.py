"""Simulation, training and evaluation. The product imports none of it."""
