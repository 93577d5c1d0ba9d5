"""What both papers share: backbones, crops, cached features and experiments."""
