"""Hands that turn objects in MuJoCo, and the world model's training on them."""
