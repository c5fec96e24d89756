"""Code that a setting names as `module:Name`: a researcher's own encoder, loss, augmentation or clusterer."""

import re
import sys
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from pipeline.errors import UserError

REFERENCE = r"^\w+(\.\w+)*:\w+(\.\w+)*$"


def is_reference(name: str | None) -> bool:
    return name is not None and re.match(REFERENCE, name) is not None


def imported(reference: str) -> Any:
    """Imports the class or function that `module:Name` stands for."""
    module, _, name = reference.partition(":")
    try:
        # Importing the script that is running would run it a second time.
        found = sys.modules["__main__"] if module == _script_name() else import_module(module)
        return reduce(getattr, name.split("."), found)
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"Cannot import {reference}: {error}. Install its package, or put its folder on PYTHONPATH."
        ) from None


def reference_to(code: Any) -> str:
    """Returns the `module:Name` of a class or function. A script's own are named after its file."""
    module = _script_name() if code.__module__ == "__main__" else code.__module__
    reference = f"{module}:{getattr(code, '__qualname__', '')}"
    if not is_reference(reference):
        raise UserError(f"{code!r} has no name to be imported by: define it at the top level of a file.")
    return reference


def _script_name() -> str:
    """Returns the running script's module name. A notebook has no file, so it stays `__main__`."""
    main = sys.modules["__main__"]
    name = main.__spec__.name if main.__spec__ else Path(getattr(main, "__file__", "__main__")).stem
    return name if is_reference(f"{name}:_") else "__main__"
