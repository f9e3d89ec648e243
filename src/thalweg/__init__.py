"""Gradient-based optimization that is fast, right at its defaults, and proves its accuracy."""

import lazy_loader

from thalweg.core.release import RELEASE

__version__ = RELEASE

# Each name in __init__.pyi is imported on first use, so that `import thalweg` is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
