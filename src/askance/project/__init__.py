"""A study's directory: creating it, switching studies, and DVC's state."""
