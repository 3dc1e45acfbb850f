"""A module a format. Each has a function that reads a file's header and returns an `Opened`."""
