"""Errors, paths, settings, the registry, the cache and the runtime. Imports no other package."""
