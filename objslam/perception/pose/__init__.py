"""The pose of an object that nothing was trained on, from its mesh, one RGB-D frame and a mask."""
