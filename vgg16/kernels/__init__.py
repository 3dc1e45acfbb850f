"""Writing vector code in Python, and running it as machine code."""
