"""From any source of an image to the network's input."""
