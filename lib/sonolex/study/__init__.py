"""The study. Notebooks and users import from here, for the modules below may move."""

from importlib.util import find_spec

import lazy_loader

from sonolex.errors import MissingExtra

if not all(map(find_spec, ("torch", "timm", "ultralytics", "captum", "pandas", "sklearn", "papermill", "seaborn"))):
    raise MissingExtra('This needs the libraries of the study. Install them with: pip install "sonolex[study]"')

# The names are listed in __init__.pyi, and imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
