import subprocess
import sys

EACH_FIRST = """
import importlib, pkgutil, sys
import pipeline.shapes

for module in list(pkgutil.walk_packages(pipeline.shapes.__path__, "pipeline.shapes.")):
    for name in [name for name in sys.modules if name.startswith("pipeline.shapes.")]:
        del sys.modules[name]
    importlib.import_module(module.name)
"""


def test_any_module_of_shapes_may_be_imported_first():
    """A Ray worker starts with whichever one its task is from, so a cycle can hide from every other test."""
    result = subprocess.run([sys.executable, "-c", EACH_FIRST], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
