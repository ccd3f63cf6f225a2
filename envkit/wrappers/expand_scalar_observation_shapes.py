"""Gives scalar observations an axis."""

from __future__ import annotations

import dm_env

from envkit import transforms
from envkit.core.acme import AcmeSubclassing
from envkit.core.layer import TransformWrapper


class ExpandScalarObservationShapesWrapper(AcmeSubclassing, TransformWrapper):
    """Gives each scalar leaf of the observation the shape `(1,)`.

    Specs: the shape `()` becomes `(1,)`.

    >>> from envkit.testing import fakes
    >>> env = ExpandScalarObservationShapesWrapper(fakes.CountingEnvironment())
    >>> env.reset().observation["step"].shape
    (1,)
    """

    _acme_has_no_init = True

    def __init__(self, environment: dm_env.Environment) -> None:
        super().__init__(environment, observation=transforms.ExpandScalars)
