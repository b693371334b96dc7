"""Transforms, cameras, planes, distance fields and meshes."""
