"""A map for simulators and planners."""
