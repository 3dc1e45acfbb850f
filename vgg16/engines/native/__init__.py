"""The fast CPU engine. docs/engine.md explains it."""
