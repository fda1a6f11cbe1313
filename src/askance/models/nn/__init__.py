"""Torch modules, and the layout of their batches."""
