"""Finds a simulator's physics parameters by name."""

from __future__ import annotations

import numbers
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


def set_source_parameter(source: Any, name: str, value: float | None) -> None:
    """Sets a number that is an attribute of a source, or is in its MuJoCo model."""
    source = getattr(source, "unwrapped", source)
    model = getattr(source, "model", None)
    if "." in name and hasattr(model, "opt"):
        return set_model_parameter(model, name, value)
    known = [
        key
        for key, item in vars(source).items()
        if key[0] != "_" and isinstance(item, numbers.Real) and not isinstance(item, bool)
    ]
    if name not in known:
        raise ValueError(
            f"{type(source).__name__} has no physics parameter {name!r}. {suggestion(name, known)}"
        )
    if value is not None:
        setattr(source, name, value)
