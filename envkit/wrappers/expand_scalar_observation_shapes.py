"""Gives scalar observations an axis."""

from __future__ import annotations

import dm_env

from envkit import transforms
from envkit._types import Keys
from envkit.core.acme import AcmeSubclassing
from envkit.core.layer import TransformWrapper


class ExpandScalarObservationShapesWrapper(
    AcmeSubclassing, TransformWrapper, init_is_optional=True
):
    """Gives each scalar leaf of the observation the shape `(1,)`.

    `keys` chooses the leaves.

    Specs: the shape `()` becomes `(1,)`.

    >>> from envkit.testing import fakes
    >>> env = ExpandScalarObservationShapesWrapper(fakes.CountingEnvironment())
    >>> env.reset().observation["step"].shape
    (1,)
    """

    def __init__(self, environment: dm_env.Environment, keys: Keys = None) -> None:
        super().__init__(environment, observation=lambda spec: transforms.ExpandScalars(spec, keys))
