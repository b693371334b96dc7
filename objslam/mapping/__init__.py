"""Association, the objects' life cycle and the factor graph."""
