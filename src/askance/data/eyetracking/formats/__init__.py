"""Readers of eye trackers' files, one module for each format."""
