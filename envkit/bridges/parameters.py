"""Finds a simulator's physics parameters by name."""

from __future__ import annotations

import dis
import inspect
import numbers
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from envkit._arguments import suggestion
from envkit._extras import require

_KINDS = ("actuator", "body", "geom", "joint", "site", "tendon")
_FORM = "Write KIND.NAME.FIELD or opt.FIELD, then perhaps .INDEX, as in body.torso.mass."


def _float_fields(holder: Any) -> list[str]:
    values = {name: getattr(holder, name, None) for name in dir(holder) if name[0] != "_"}
    return [
        name
        for name, value in values.items()
        if isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind == "f")
    ]


def _locate(model: Any, name: str) -> tuple[Any, str, Any]:
    """The object in a MuJoCo model that has the parameter, its field, and the index in that."""
    kind, *parts = name.split(".")
    index = int(parts.pop()) if parts and parts[-1].isdecimal() else ...
    if kind == "opt" and len(parts) == 1:
        holder = model.opt
    elif kind in _KINDS and len(parts) >= 2:
        element = ".".join(parts[:-1])
        count = getattr(model, {"actuator": "nu", "joint": "njnt"}.get(kind, f"n{kind}"))
        try:
            holder = getattr(model, kind)(element)
        except KeyError:
            names = filter(None, (getattr(model, kind)(i).name for i in range(count)))
            raise ValueError(
                f"There is no {kind} {element!r}. {suggestion(element, names)}"
            ) from None
    else:
        raise ValueError(f"There is no physics parameter {name!r}. {_FORM}")
    field, fields = parts[-1], _float_fields(holder)
    if field not in fields:
        raise ValueError(f"{name}: there is no field {field!r}. {suggestion(field, fields)}")
    shape = np.shape(getattr(holder, field))
    if isinstance(index, int) and index >= (shape[0] if shape else 0):
        raise ValueError(f"{name}: {field} has shape {shape}. Give a smaller index, or none.")
    return holder, field, index


def set_model_parameter(model: Any, name: str, value: float | None) -> None:
    """Sets a field of a `mujoco.MjModel`. With None, only checks the name."""
    holder, field, index = _locate(model, name)
    if value is None:
        return
    if isinstance(getattr(holder, field), float):
        setattr(holder, field, value)
    else:
        getattr(holder, field)[index] = value
    # Some of the model, such as the mass of each subtree, is derived from the rest.
    mujoco = require("mujoco", "mujoco")
    mujoco.mj_setConst(model, mujoco.MjData(model))
    if not _model_has(model, name, value):
        raise ValueError(f"{name}: MuJoCo derives this field from others. Set one of those.")


def _model_has(model: Any, name: str, value: float) -> bool:
    holder, field, index = _locate(model, name)
    found = np.asarray(getattr(holder, field))[index]
    return bool(np.all(found == found.dtype.type(value)))


def keep_model_parameters(model: Any, parameters: Mapping[str, float]) -> None:
    """Sets again those that a task has overwritten as it began an episode."""
    for name, value in parameters.items():
        if not _model_has(model, name, value):
            set_model_parameter(model, name, value)


def _source_model(source: Any, name: str) -> Any:
    model = getattr(source, "model", None)
    return model if "." in name and hasattr(model, "opt") else None


def source_has(source: Any, name: str, value: float) -> bool:
    """Whether what `set_source_parameter` set is still there."""
    source = getattr(source, "unwrapped", source)
    if (model := _source_model(source, name)) is not None:
        return _model_has(model, name, value)
    return bool(np.all(getattr(source, name) == value))


def _mentions(code: Any, name: str) -> bool:
    return name in code.co_names or name in code.co_consts or _inner_mentions(code, name)


def _inner_mentions(code: Any, name: str) -> bool:
    return any(_mentions(item, name) for item in code.co_consts if inspect.iscode(item))


def _check_use(kind: type, name: str) -> None:
    """What a source works out from an attribute while it is built does not follow a change."""
    is_live, is_read, is_passed = False, False, False
    for key, member in (item for base in kind.__mro__ for item in vars(base).items()):
        function = member.fget if isinstance(member, property) else member
        if not inspect.isfunction(function):
            continue
        code = getattr(inspect.unwrap(function), "__code__", function.__code__)
        is_live |= (_inner_mentions if key == "__init__" else _mentions)(code, name)
        if key == "__init__":
            loads = [step.opname for step in dis.get_instructions(code) if _loads(step, name)]
            is_read |= "LOAD_ATTR" in loads
            is_passed |= len(loads) > 1  # One load of an argument only stores it.
    fix = "Give a function of (environment, value) that sets all that depends on it."
    if not is_live and (is_read or is_passed):
        # No refusal, since a function outside the class may read it.
        message = f"{kind.__name__} seems to use {name!r} only while it is built."
        warnings.warn(f"{message} {fix}", stacklevel=5)
    elif is_read:
        message = f"What {kind.__name__} derived from {name!r} as it was built stays as it is."
        warnings.warn(f"{message} {fix}", stacklevel=5)


def _loads(step: dis.Instruction, name: str) -> bool:
    names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
    return step.opname.startswith(("LOAD_ATTR", "LOAD_FAST")) and name in names


def _is_cart_pole(source: Any) -> bool:
    paths = (f"{base.__module__}.{base.__name__}" for base in type(source).__mro__)
    return any(path.endswith(".envs.classic_control.cartpole.CartPoleEnv") for path in paths)


def set_source_parameter(source: Any, name: str, value: float | None) -> None:
    """Sets a number that is an attribute of a source, or is in its MuJoCo model."""
    source = getattr(source, "unwrapped", source)
    if (model := _source_model(source, name)) is not None:
        return set_model_parameter(model, name, value)
    attributes = {key: inspect.getattr_static(source, key, None) for key in dir(type(source))}
    known = [
        key
        for key, item in {**attributes, **vars(source)}.items()
        if key[0] != "_" and isinstance(item, numbers.Real) and not isinstance(item, bool)
    ]
    if name not in known:
        raise ValueError(
            f"{type(source).__name__} has no physics parameter {name!r}. {suggestion(name, known)}"
        )
    derives = _is_cart_pole(source) and name in ("masscart", "masspole", "length")
    if value is not None:
        setattr(source, name, value)
        if derives:
            source.total_mass = source.masspole + source.masscart
            source.polemass_length = source.masspole * source.length
    elif not derives:
        _check_use(type(source), name)
