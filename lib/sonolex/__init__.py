"""Explainable breast-ultrasound diagnosis, for research. Not a medical device."""

import lazy_loader

# The names are listed in __init__.pyi, and imported on first use, so that `sonolex --help` comes at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
