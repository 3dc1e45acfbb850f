"""What runs the layers: the native CPU engine, or Keras."""
