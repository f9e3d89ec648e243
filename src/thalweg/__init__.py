"""Gradient-based optimization that is fast, right at its defaults, and proves its accuracy."""

import lazy_loader

__version__ = "0.1.0"

# Each name in __init__.pyi is imported on first use, so that `import thalweg` is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
