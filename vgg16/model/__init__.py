"""The layer table and the classes. Nothing here imports NumPy, so that `vgg16 summary` starts at once."""
