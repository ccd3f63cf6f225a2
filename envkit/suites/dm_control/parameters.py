"""The named physics parameters of control-suite domains.

A length moves other parts and changes inertias, so it is set in the model's XML, which is then
compiled again.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

from envkit.suites.opengl import import_dm_control

_Edit = Callable[[Any, float], None]


def _pole_length(root: Any, length: float) -> None:
    pole = root.find("default/default[@class='pole']/geom")
    pole.set("fromto", f"0 0 0 0 0 {length}")
    pole.set("mass", f"{length / 10}")
    for outer in root.iterfind(".//body[@name='pole_1']//body"):
        outer.set("pos", f"0 0 {length}")


def _thigh_length(root: Any, length: float) -> None:
    for side in ("left", "right"):
        thigh = root.find(f".//geom[@name='{side}_thigh']")
        thigh.set("pos", f"0 0 {-length}")
        thigh.set("size", f"0.05 {length}")
        root.find(f".//body[@name='{side}_leg']").set("pos", f"0 0 {-2 * length - 0.25}")
    # The length is half the thigh's. Lifted by the difference, the feet start above the floor.
    root.find(".//body[@name='torso']").set("pos", f"0 0 {1.3 + 2 * (length - 0.225)}")


def _shin_length(root: Any, length: float) -> None:
    root.find(".//default[@class='knee']/geom").set("fromto", f"0 0 0 {length} 0 {-length}")
    for ankle in root.iterfind(".//body[@childclass='ankle']"):
        ankle.set("pos", f"{length} 0 {-length}")


def _contact_friction(root: Any, friction: float) -> None:
    # A contact has the greater friction of its two geoms, so the floor's changes too.
    for geom in root.iterfind("worldbody//geom"):
        geom.set("friction", f"{friction} 0.1 0.1")


NAMED: dict[str, dict[str, _Edit]] = {
    "cartpole": {"pole_length": _pole_length},
    "humanoid": {"contact_friction": _contact_friction},
    "quadruped": {"shin_length": _shin_length},
    "walker": {"thigh_length": _thigh_length},
}


def _xml(domain: str, task: str, model: Any) -> Any:
    module = import_dm_control(f"dm_control.suite.{domain}")
    if domain == "cartpole":
        return module.get_model_and_assets(model.njnt - 1)[0]
    if domain != "quadruped":
        return module.get_model_and_assets()[0]
    escapes, fetches = task == "escape", task == "fetch"
    floor = None if fetches else model.geom("floor").size[0]
    return module.make_model(floor, terrain=escapes, rangefinders=escapes, walls_and_ball=fetches)


def recompile(physics: Any, domain: str, task: str, name: str, value: float) -> None:
    """Gives `physics` the task's own model, but for one named parameter."""
    if value <= 0:
        raise ValueError(f"control:{domain}:{task}: {name} must be above 0, got {value!r}.")
    root = ElementTree.fromstring(_xml(domain, task, physics.model))
    NAMED[domain][name](root, float(value))
    assets = import_dm_control("dm_control.suite.common").ASSETS
    physics.reload_from_xml_string(ElementTree.tostring(root), assets)
