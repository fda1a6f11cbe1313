"""Corpus formats, and their downloads."""
