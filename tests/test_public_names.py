"""What `dir` and `help` show of the package."""

import inspect
import pydoc
import re

import pytest

import fnlhpc


def public_callables():
    for module in (fnlhpc, fnlhpc.figures):
        for name in module.__all__:
            if callable(value := getattr(module, name)):
                yield f"{module.__name__}.{name}", value
            if inspect.isclass(value):
                for method, function in inspect.getmembers(value, inspect.isfunction):
                    if method == "__call__" or not method.startswith("_"):
                        yield f"{name}.{method}", function


def documented_parameters(value):
    section = re.search(r"^Parameters\n-+\n(.*?)(\n\n|\Z)", inspect.getdoc(value), re.M | re.S)
    entries = re.findall(r"^\S[^:\n]*", section[1] if section else "", re.M)
    return {name.strip(" *") for entry in entries for name in entry.split(",")}


PUBLIC = dict(public_callables())


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_lists_exactly_the_parameters(name):
    function = PUBLIC[name].__init__ if inspect.isclass(PUBLIC[name]) else PUBLIC[name]
    taken = inspect.signature(function).parameters if inspect.isfunction(function) else ()
    assert PUBLIC[name].__doc__
    assert documented_parameters(PUBLIC[name]) == set(taken) - {"self"}


def test_dir_and_help_show_the_api():
    assert {"run", "load", "forecast", "figures", "Result", "InputError"} <= set(dir(fnlhpc))
    text = pydoc.render_doc(fnlhpc, renderer=pydoc.plaintext)
    assert "run(config, out, *, threads=None)" in text
    assert "estimate(self, sky, *, channels=False" in text
    assert "Draw each estimator's intervals" in pydoc.render_doc(fnlhpc.figures)
