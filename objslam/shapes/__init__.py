"""The shape prior, its renderer, and fitting one object."""
