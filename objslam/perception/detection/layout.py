"""What the detector's network and its users agree on."""

CATEGORIES = ("mug", "bowl", "bottle", "can", "other")  # those that a training from scratch has
KINDS = ("background", "container", "robot", "person", "object")  # what a pixel can be
PASSING = slice(KINDS.index("robot"), KINDS.index("person") + 1)
CELL = 8  # pixels on the side of a cell
