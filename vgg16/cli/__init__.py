"""The command line: the only code that prints, exits or names a flag."""

from vgg16.cli.program import classify_main, main

__all__ = ["classify_main", "main"]
