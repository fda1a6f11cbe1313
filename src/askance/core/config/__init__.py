"""The settings in `params.yaml`, as dataclasses."""
