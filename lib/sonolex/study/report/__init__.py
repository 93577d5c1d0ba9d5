"""Pages, charts, tables, the site, and the runner of the notebooks."""

import lazy_loader

# `sonolex.study` offers this module whole.
__getattr__ = lazy_loader.attach(__name__, ["charts"])[0]
