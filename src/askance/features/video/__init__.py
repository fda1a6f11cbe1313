"""Video features: key frame selection, and ResNet vectors of the key frames."""
