"""Sets a field of a MuJoCo model by name, with what follows from it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from envkit._arguments import suggestion
from envkit._extras import require

# The fields that are in force once set. MuJoCo derives others, or reads them only as it compiles.
_FIELDS = {
    "actuator": ("biasprm", "dynprm", "gainprm", "gear"),
    "body": ("inertia", "mass", "pos"),
    "geom": ("friction", "pos", "rgba", "size", "solimp", "solref"),
    "joint": ("armature", "damping", "frictionloss", "stiffness"),
    "opt": ("density", "gravity", "impratio", "magnetic", "timestep", "viscosity", "wind"),
    "site": ("pos", "size"),
}
# By MuJoCo's number for each type of geom: its name, and how many sizes it has.
_SHAPES = {
    2: ("sphere", 1),
    3: ("capsule", 2),
    4: ("ellipsoid", 3),
    5: ("cylinder", 2),
    6: ("box", 3),
}
_FORM = "Write KIND.NAME.FIELD or opt.FIELD, then perhaps .INDEX, as in body.torso.mass."
FUNCTION_FORM = "Give a function of (environment, value) that sets it and all that depends on it."


def _element(model: Any, kind: str, name: str) -> Any:
    try:
        return getattr(model, kind)(name)
    except KeyError:
        count = getattr(model, {"actuator": "nu", "joint": "njnt"}.get(kind, f"n{kind}"))
        names = filter(None, (getattr(model, kind)(i).name for i in range(count)))
        raise ValueError(f"There is no {kind} {name!r}. {suggestion(name, names)}") from None


def _locate(model: Any, name: str) -> tuple[str, Any, str, Any]:
    """The kind of object that has the parameter, that object, its field, and the index in that."""
    kind, *parts = name.split(".")
    index = int(parts.pop()) if parts and parts[-1].isdecimal() else ...
    if kind not in _FIELDS or not parts or (kind == "opt") != (len(parts) == 1):
        raise ValueError(f"There is no physics parameter {name!r}. {_FORM}")
    *element, field = parts
    holder = _element(model, kind, ".".join(element)) if element else model.opt
    if field not in _FIELDS[kind]:
        raise ValueError(
            f"{name}: {field!r} is not a field that envkit can put in force. "
            f"{suggestion(field, _FIELDS[kind])} {FUNCTION_FORM}"
        )
    count = len(np.atleast_1d(getattr(holder, field)))
    if (kind, field) == ("geom", "size"):
        _, count = _SHAPES.get(holder.type[0], (None, count))
    if isinstance(index, int) and index >= count:
        raise ValueError(
            f"{name}: this {field} has {count} entries. Give a smaller index, or none."
        )
    return kind, holder, field, index


def _alone(geom: Any) -> Any:
    """A model whose one body has a mass of 1, and the shape of `geom`."""
    shape, size = _SHAPES[geom.type[0]][0], " ".join(map(str, geom.size.tolist()))
    body = f'<body><geom type="{shape}" size="{size}" mass="1"/></body>'
    xml = f"<mujoco><worldbody>{body}</worldbody></mujoco>"
    return require("mujoco", "mujoco").MjModel.from_xml_string(xml)


def _overruling_friction(model: Any, geom: Any, index: Any) -> float:
    """The greatest friction that a contact of `geom` may take from its other geom."""
    touches = (model.geom_contype & geom.conaffinity) | (model.geom_conaffinity & geom.contype)
    welds = model.body_weldid[model.geom_bodyid]
    rivals = (touches != 0) & (welds != welds[geom.id]) & (model.geom_priority >= geom.priority)
    return model.geom_friction[rivals][:, index].max(initial=0)


def _obstacle(
    model: Any, least: float, kind: str, holder: Any, field: str, index: Any
) -> str | None:
    """Why the field would not be in force at every value from `least`, if it would not."""
    if field == "friction" and least < (rival := _overruling_friction(model, holder, index)):
        return f"a contact takes the greater friction of its two geoms, and another has {rival:g}"
    if field == "wind" and not (model.opt.density or model.opt.viscosity):
        return "the model has no air: its density and viscosity are 0"
    if (kind, field) == ("body", "mass") and not holder.mass[0]:
        return "the body has no mass, and so no inertia to scale"
    if (kind, field) == ("body", "pos") and holder.dofnum[0] == 6 and holder.jntnum[0] == 1:
        return "a free body starts where its joint says"
    if kind != "geom" or field not in ("pos", "size"):
        return None
    if field == "size" and holder.type[0] not in _SHAPES:
        return "a plane, a mesh or a height field does not take its shape from its size"
    body = model.body(holder.bodyid[0])
    if not body.weldid[0]:  # It is fixed to the world, so its inertia does not matter.
        return None
    if field == "size" and body.geomnum[0] == 1:
        inertia = body.mass * _alone(holder).body_inertia[1]
        if np.allclose(body.inertia, inertia, 1e-6, 0) and np.allclose(body.iquat, holder.quat):
            return None
    return "the inertia of its body would have to be compiled again"


def _follow_size(model: Any, geom: Any) -> None:
    """Updates the geom's bounds, and the inertia of its body, which keeps its mass."""
    alone, body = _alone(geom), model.body(geom.bodyid[0])
    geom.rbound[:], model.geom_aabb[geom.id] = alone.geom_rbound, alone.geom_aabb[0]
    if body.weldid[0]:
        body.inertia[:] = body.mass * alone.body_inertia[1]


def check_model_parameter(model: Any, name: str, least: float) -> None:
    """Refuses a name that `set_model_parameter` could not put in force from `least` upwards."""
    if (obstacle := _obstacle(model, least, *_locate(model, name))) is not None:
        raise ValueError(f"{name} cannot be set by name, since {obstacle}. {FUNCTION_FORM}")


def set_model_parameter(model: Any, name: str, value: float) -> None:
    """Sets a field of a `mujoco.MjModel`, whose name has been checked."""
    mujoco = require("mujoco", "mujoco")
    kind, holder, field, index = _locate(model, name)
    if field in ("mass", "inertia", "size") and value <= 0:
        raise ValueError(f"{name} must be above 0, got {value!r}.")
    if field == "mass":
        # Rounded, so that the result does not depend on the masses of earlier episodes.
        holder.inertia[:] = np.float32(holder.inertia / holder.mass).astype(float) * value
    if isinstance(getattr(holder, field), float):
        setattr(holder, field, value)
    else:
        getattr(holder, field)[index] = value
    if kind in ("geom", "site") and field == "pos":
        holder.sameframe[:] = 0  # Or MuJoCo would go on using the body's frame for it.
    if kind == "geom" and field == "size":
        _follow_size(model, holder)
    if kind == "geom" and field in ("pos", "size"):
        # This short cut in finding contacts uses bounding boxes that only the compiler makes.
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
    mujoco.mj_setConst(model, mujoco.MjData(model))


def model_has(model: Any, name: str, value: float) -> bool:
    _, holder, field, index = _locate(model, name)
    found = np.asarray(getattr(holder, field))[index]
    return bool(np.all(found == found.dtype.type(value)))


def keep_model_parameters(model: Any, parameters: Mapping[str, float]) -> None:
    """Sets again those that a task has overwritten as it began an episode."""
    for name, value in parameters.items():
        if not model_has(model, name, value):
            set_model_parameter(model, name, value)
