"""What the completion network is shown: a level grid around the object, with the views counted into its cells."""

MOST_VIEWS = 16

KNOTS = (-3.0, -1.0, 1.0, 3.0)  # cells before the object's measured depth; each has a channel, which come first
MEASURED, FREE, BEHIND_OWN, ON_OTHER, BEHIND_OTHER, IN_OUTLINE, OFF_OUTLINE = range(4, 11)
GROUND, PRESSED, PRESS_SIDE = range(11, 14)
CHANNELS = 14
CONDITIONS = 5  # the mean direction of sight, the log of the noise in cells, and whether there is a ground

GROUND_CELLS, PRESS_CELLS = 4.0, 2.0  # the reach of the ground's channel, and of a press's
MARGIN, HIDDEN_DEPTH = 0.12, 0.55  # room around what was seen, and behind it, as shares of its longest side
SATURATION = 3.0  # the network's distances level off at this many cells
HALF_WALL = 0.65  # cells; thinner walls would tear
