"""The network in Keras: the reference, and the path for GPUs, gradients and export."""
