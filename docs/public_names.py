"""Lists every public name, for the site's API pages and for the test that pins them."""

import importlib
import inspect

import numpy as np

import envkit

MODULES = [
    "specs",
    "transforms",
    "wrappers",
    "suites",
    "config",
    "recipes",
    "recording",
    "batch",
    "loops",
    "testing",
    "testing.fakes",
    "testing.probes",
    "testing.strategies",
    "models",
]


class _Shown(str):
    __repr__ = str.__str__


def _default(value):
    if isinstance(value, type) and issubclass(value, np.generic):
        return _Shown(f"np.{np.dtype(value).name}")
    return _Shown(value.__name__) if inspect.isroutine(value) else value


def signature(function):
    """Names, kinds and defaults: what callers depend on, and the same on every Python."""
    parameters = [
        item.replace(annotation=item.empty, default=_default(item.default))
        for item in inspect.signature(function).parameters.values()
        if item.name not in ("self", "cls")
    ]
    return str(inspect.Signature(parameters))


def is_ours(item):
    return getattr(item, "__module__", "").startswith("envkit")


def _call(item):
    if not inspect.isclass(item):
        return signature(item)
    if hasattr(item, "_fields"):
        return f"({', '.join(item._fields)})"
    has_own = is_ours(item.__init__) and not getattr(item, "_is_protocol", False)
    return signature(item.__init__) if has_own else ""


def members(cls, public):
    """The methods and properties that a class has, and no public base of it shows already."""
    found = {}
    for base in cls.__mro__:
        if not is_ours(base) or (base is not cls and base in public):
            break
        for name, member in vars(base).items():
            shown = any(other in public and hasattr(other, name) for other in cls.__mro__[1:])
            if name[0] != "_" and not shown and name not in getattr(cls, "_fields", ()):
                found.setdefault(name, member)
    for name, member in sorted(found.items()):
        if isinstance(member, property):
            yield name, "", member
        elif inspect.isroutine(member):
            yield name, signature(getattr(cls, name)), getattr(cls, name)


def entries():
    """The module, name, call, object and members of everything public."""
    modules = [envkit, *(importlib.import_module(f"envkit.{name}") for name in MODULES)]
    named = [(module, name, getattr(module, name)) for module in modules for name in module.__all__]
    public = {item for _, _, item in named if inspect.isclass(item)}
    for module, name, item in named:
        if not inspect.ismodule(item):
            own = list(members(item, public)) if inspect.isclass(item) else []
            yield module.__name__, name, _call(item) if is_ours(item) else "", item, own
