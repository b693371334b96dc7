"""Networks and searches that read raw images: masks, the poses of meshes, tactile depth."""
