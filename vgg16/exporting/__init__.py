"""Model files for other tools."""

from vgg16.exporting.exporter import export, writer_for

__all__ = ["export", "writer_for"]
