"""LHC phenomenology from one study file.

:class:`Study` loads and runs a study, and :class:`Results` reads the output directory of a run.
:func:`read_features` and :func:`inspect` read single files.
"""

import importlib
from typing import TYPE_CHECKING, Any

from hepmill.versions import HEPMILL_VERSION

if TYPE_CHECKING:
    from hepmill.api.classifier import Classifier
    from hepmill.api.features import read_features
    from hepmill.api.results import Results
    from hepmill.api.study import Study
    from hepmill.errors import HepmillError, InputError
    from hepmill.formats.files import inspect

__version__ = HEPMILL_VERSION
__all__ = [
    "Classifier",
    "HepmillError",
    "InputError",
    "Results",
    "Study",
    "inspect",
    "read_features",
]

_MODULES_BY_NAME = {
    "Classifier": "hepmill.api.classifier",
    "HepmillError": "hepmill.errors",
    "InputError": "hepmill.errors",
    "Results": "hepmill.api.results",
    "Study": "hepmill.api.study",
    "inspect": "hepmill.formats.files",
    "read_features": "hepmill.api.features",
}


def __getattr__(name: str) -> Any:
    """Import the public `name` on first use, since every task and command imports this package."""
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES_BY_NAME[name]), name)
