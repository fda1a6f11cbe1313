"""The askance command."""
