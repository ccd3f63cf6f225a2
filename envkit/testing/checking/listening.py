"""Hears the calls of one object's method, and leaves the object as it is.

A stand-in on the object itself would go into every copy, pickle and snapshot that the environment
makes of itself. So the stand-in is put on the class, and passes any other object's calls through.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any

# Takes the call as a function of nothing, and its arguments. It makes the call, and returns.
Listener = Callable[[Callable[[], Any], tuple[Any, ...], dict[str, Any]], Any]

_listeners: dict[tuple[int, str], tuple[Listener, bool]] = {}
_originals: dict[tuple[type, str], Any] = {}
_users: collections.Counter[tuple[type, str]] = collections.Counter()
_busy: set[tuple[int, bool]] = set()
_lock = threading.Lock()


def _heard(item: Any, name: str, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    listener, is_hook = _listeners.get((id(item), name), (None, False))
    # An object's calls of itself, or of `super`, are its own. Its hooks are heard apart.
    key = id(item), is_hook
    if listener is None or key in _busy:
        return call(*args, **kwargs)
    _busy.add(key)
    try:
        return listener(functools.partial(call, *args, **kwargs), args, kwargs)
    finally:
        _busy.discard(key)


def _stand_in(name: str, method: Any) -> Any:
    @functools.wraps(method)
    def listened(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return _heard(self, name, method.__get__(self), *args, **kwargs)

    return listened


@contextlib.contextmanager
def _on_class(home: type, name: str) -> Iterator[None]:
    with _lock:
        if not _users[home, name]:
            _originals[home, name] = vars(home)[name]
            setattr(home, name, _stand_in(name, vars(home)[name]))
        _users[home, name] += 1
    try:
        yield
    finally:
        with _lock:
            _users[home, name] -= 1
            if not _users[home, name]:
                setattr(home, name, _originals.pop((home, name)))
                del _users[home, name]


@contextlib.contextmanager
def _on_object(item: Any, name: str) -> Iterator[None]:
    attributes = vars(item)
    own = {name: attributes[name]} if name in attributes else {}
    attributes[name] = functools.partial(_heard, item, name, getattr(item, name))
    try:
        yield
    finally:
        attributes.pop(name, None)
        attributes.update(own)


@contextlib.contextmanager
def listening(
    item: Any, name: str, listener: Listener, *, is_entry: bool = False
) -> Iterator[None]:
    """Has `listener` make each call of the method that comes from outside the object.

    A private method is taken for a hook that the others call, unless it `is_entry`.
    """
    home = next((kind for kind in type(item).__mro__ if name in vars(kind)), object)
    is_plain = inspect.isfunction(vars(home).get(name)) and name not in getattr(
        item, "__dict__", ()
    )
    with contextlib.ExitStack() as stack:
        if is_plain:
            stack.enter_context(_on_class(home, name))
        elif hasattr(item, "__dict__") and hasattr(item, name):
            stack.enter_context(_on_object(item, name))
        _listeners[id(item), name] = listener, name.startswith("_") and not is_entry
        stack.callback(_listeners.pop, (id(item), name), None)
        yield


def call_heard(item: Any, name: str, *args: Any) -> Any:
    """Calls the method through its listener, even where no stand-in could be put."""
    return _heard(item, name, getattr(item, name), *args)


def first_argument(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The action of a call of `step`, whatever its parameter is called."""
    return args[0] if args else kwargs.get("action", next(iter(kwargs.values()), None))
