"""Scans and their labels: sources, manifests, cleaning, splits and phantoms."""

import lazy_loader

# `sonolex.study` offers this module whole.
__getattr__ = lazy_loader.attach(__name__, ["cleaning"])[0]
