"""Many settings of one pipeline, scored on the same inputs. `detpost.sweep(...)` runs a sweep."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


class _Callable(ModuleType):
    """Importing this package binds the name `detpost.sweep`, which is also a public function's."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return import_module("detpost.jobs").sweep(*arguments, **options)


sys.modules[__name__].__class__ = _Callable
