"""Photos with known classes, from class folders and label files."""
