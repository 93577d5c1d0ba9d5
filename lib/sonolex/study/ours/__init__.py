"""Training and testing our model."""

import lazy_loader

# `sonolex.study` offers this module whole.
__getattr__ = lazy_loader.attach(__name__, ["breakdowns"])[0]
