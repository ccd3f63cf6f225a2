"""The wrappers that are made of a transform, and run it on one environment."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar, NamedTuple

import dm_env

from envkit._arguments import optional_seed
from envkit._declarations import declares
from envkit._types import TimeStep, ValueTree
from envkit.core.builds import Build
from envkit.core.callables import load_callables, save_callables
from envkit.core.episode import EpisodeWrapper, Notice, is_refusal
from envkit.core.record import present_arguments
from envkit.core.run import Run, Store
from envkit.core.stack import undeclared_specs
from envkit.core.walking import walk
from envkit.core.wrapper import STEPPING
from envkit.errors import SpecError, blaming
from envkit.specs.comparison import diff
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.structure import copy_spec
from envkit.transforms.base import EnvironmentTransform
from envkit.transforms.functions import functions_in
from envkit.transforms.links import Link
from envkit.transforms.stateful import FieldPart, Fields, Stateful

# The checker, or a test, may put its own in this one's place, to hear every layer.
_STEP = EpisodeWrapper.step
_LAST = dm_env.StepType.LAST


class Part(NamedTuple):
    """A layer that has been taken out of its stack.

    Attributes:
        kind: Its class.
        link: Its logic.
        arguments: What it was built with, `kept`.
        build: The same, for telling layers apart.
    """

    kind: type
    link: Link
    arguments: dict[str, Any]
    build: Build


class Layer(EpisodeWrapper):
    """Holds a transform and its state. A subclass calls `_use` from its `__init__`.

    A step is `chain.act`, the source's `step`, and `chain.observe`. At each reset a layer joins
    those beneath it that are only transforms too, and the chain is then of them all: their own
    `step` is not called. Each keeps its own state, and can still be stepped alone.
    """

    _unsaved: ClassVar[Collection[str]] = {"_links", "_store", "_places", "_joined_run"}
    # A subclass that overrides a stepping method voids these: see `declares`.
    _only_transforms = _reads_values = _resets_source = True
    _keeps_values = False
    # Why it cannot leave its stack all the same, if it cannot.
    _obstacle: str | None = None
    _links: Sequence[Link] = ()
    _joined_run: Run | None = None
    _store = Store([])

    def _use(
        self, make: Callable[..., Stateful], *arguments: Any, seed: int | None = None, **named: Any
    ) -> Link:
        """Makes `make(inner specs, *arguments, **named)` this layer's transform."""
        with blaming(self):
            transform = make(self._source_specs(), *arguments, **named)
            self._set_specs(**transform.spec._asdict())
            # Over an OpenSpielWrapper, the values have other specs than those declared.
            if (actual := undeclared_specs(self._environment)) is not None:
                transform = make(actual, *arguments, **named)
                self._layer_record.value_specs = transform.spec
        link = Link(self._link_name(transform), transform)
        if link.transform.draws:
            link.seed, link.stream = optional_seed(self, seed), self._random_stream()
        self._hold_links([link])
        return link

    def _link_name(self, transform: Stateful) -> str:
        return type(self).__name__

    def _hold_links(self, links: list[Link]) -> None:
        self._links = links
        self._leave_run([link.init((), link.seed) for link in links])

    @property
    def _link_states(self) -> list[Any]:
        return self._store.states[self._places]

    def _leave_run(self, states: Sequence[Any]) -> None:
        """Gives each link a state. The run that held the old ones becomes stale."""
        self._move_to(Store([]), states)

    def _move_to(self, store: Store, states: Sequence[Any]) -> None:
        self._store.is_stale = True
        self._store, self._places = store, slice(len(store.states), len(store.states) + len(states))
        store.states += states

    def _reset_source(self) -> TimeStep:
        return self._join_run().source.reset()

    def _step_source(self, action: ValueTree) -> TimeStep:
        run = self._joined_run
        if run is None or run.store.is_stale:
            run = self._join_run()
            if any(layer._reset_next_step for layer in run.beneath):  # It was stepped alone.
                return run.source.reset()
        chain, store = run.chain, run.store
        if not chain.acts:
            return run.source.step(action)
        action, answers, acted = run.read_action(action, ()), self._answers.count, None
        try:
            acted, sent = chain.act(store.states, action, ())
            timestep = run.source.step(sent)
        except Exception as error:
            if self._answers.count == answers and chain.sends_earlier_action(store.states, action):
                self._after_delayed_action_fails(error, acted)
            raise
        store.states = acted
        return timestep

    def _after_delayed_action_fails(self, error: Exception, acted: list[Any] | None) -> None:
        if acted is None or is_refusal(error):
            self._answered()  # It would be refused again, whatever the agent did.
        else:
            self._store.states = acted  # The source may have taken it.

    def _on_first(self, timestep: TimeStep) -> TimeStep:
        run = self._current_run()
        timestep = run.observe(timestep)
        for layer in run.beneath:
            layer._note_first()
        return timestep

    def _on_step(self, timestep: TimeStep) -> TimeStep:
        run = self._current_run()
        timestep = run.observe(timestep)
        if timestep.step_type is _LAST:
            for layer in (*run.beneath, self):
                layer._note_last()
        return timestep

    def _note_last(self) -> None:
        """Hears that the episode has ended, here or in a layer above."""
        self._reset_next_step = True

    def _on_notice(self, notice: Notice) -> None:
        if notice == "cut":
            self._note_last()

    def _current_run(self) -> Run:
        run = self._joined_run
        return self._join_run() if run is None or run.store.is_stale else run

    def _join_run(self) -> Run:
        """The run of this layer, and of those beneath it that can join it as they now are."""
        layers = [self]
        if type(self).step is _STEP and declares(self, "_only_transforms", STEPPING):
            while _can_join(layers[0]._environment, layers[0]):
                layers.insert(0, layers[0]._environment)
        source = layers[0]._environment
        # A layer that could not join may make other values than this one was built for.
        reads = isinstance(source, Layer) or not declares(source, "_reads_values", STEPPING)
        if self._joined_run is None or not self._joined_run.is_of(layers, reads):
            self._joined_run = Run(layers, reads)
        elif self._joined_run.store.is_stale:
            self._joined_run.gather(layers)
        self._joined_run.chain.require_statistics()
        return self._joined_run

    def _observe_alone(self, timestep: TimeStep) -> TimeStep:
        """This layer's timestep for one of the layer beneath."""
        run = self._current_run()
        return (Run([self], reads=True) if run.beneath else run).observe(timestep)

    def _restart_states(self) -> None:
        """Begins an episode whose FIRST the chain has not seen."""
        self._leave_run([link.fresh for link in self._links])

    def _on_reseed(self, seed: int) -> None:
        pairs = zip(self._links, self._link_states, strict=True)
        self._leave_run([link.reseeded(state, (), seed) for link, state in pairs])

    def _get_state(self) -> Any:
        return super()._get_state(), self._link_states, [link.save() for link in self._links]

    def _set_state(self, state: Any) -> None:
        attributes, states, links = state
        self._leave_run(states)
        super()._set_state(attributes)
        for link, saved in zip(self._links, links, strict=True):
            link.load(saved)

    def _called_functions(self) -> list[Any]:
        fields = (link.transform for link in self._links if isinstance(link.transform, Fields))
        return [
            f for each in fields for transform in each.transforms for f in functions_in(transform)
        ]

    def _parts(self) -> list[Part]:
        """What a batch or a pipeline takes of this layer."""
        kind, arguments = as_built(self, self._part_arguments())
        build, changed = self._how_built(), Build.of("", **self._layer_record.changed).settings
        build = build._replace(settings=build.settings | changed)
        return [Part(kind, self._links[0], arguments, build)]

    def _part_arguments(self) -> dict[str, Any]:
        """The arguments that build it again on its specs alone."""
        return present_arguments(self)


def _can_join(inner: Any, layer: Layer) -> bool:
    """Whether `inner` is only transforms, which make the values that `layer` was built for."""
    if not (declares(inner, "_only_transforms", STEPPING) and inner._links and layer._links):
        return False
    return inner._links[-1].transform.spec == layer._links[0].transform.source_spec


class TransformWrapper(Layer):
    """Applies a transform to each field that is given one; to actions, its inverse.

    Each argument is a transform, or a function from the inner spec to one, such as its class.

    Specs: whatever the transforms say.

    Args:
        environment: The environment to wrap.
        observation: Changes each observation.
        action: Its inverse changes each action.
        reward: Changes each reward.
        discount: Changes each discount.

    >>> from envkit import transforms
    >>> from envkit.testing import fakes
    >>> TransformWrapper(fakes.ContinuousEnvironment(), reward=transforms.Sign).reward_spec()
    BoundedArray(shape=(), dtype=dtype('float32'), name=None, minimum=-1.0, maximum=1.0)
    """

    def __init__(
        self,
        environment: dm_env.Environment,
        *,
        observation: FieldPart = None,
        action: FieldPart = None,
        reward: FieldPart = None,
        discount: FieldPart = None,
    ) -> None:
        super().__init__(environment)
        self._use(Fields, observation=observation, action=action, reward=reward, discount=discount)

    @property
    def transforms(self) -> EnvironmentTransform:
        """This layer's transform of each field."""
        return self._links[0].transform.transforms


class StatefulWrapper(Layer):
    """Applies a stateful transform of your own. `transforms.Stateful` has an example.

    Specs: whatever the transform says.

    >>> import numpy as np
    >>> from envkit import transforms
    >>> from envkit.testing import fakes
    >>> class Total(transforms.Stateful):
    ...     def init(self, batch_shape):
    ...         return np.zeros(batch_shape)
    ...     def observe(self, total, timestep):
    ...         total = total + timestep.reward
    ...         return total, timestep._replace(reward=total)
    >>> env = StatefulWrapper(fakes.CountingEnvironment(), Total)
    >>> _ = env.reset()
    >>> [float(env.step(0).reward) for _ in range(3)]
    [1.0, 3.0, 6.0]

    Args:
        environment: The environment to wrap.
        transform: A subclass of `Stateful`, or another function from the inner `EnvironmentSpec`
            to one.
        **arguments: Go to it, after the specs.
    """

    def __init__(
        self, environment: dm_env.Environment, transform: Callable[..., Stateful], **arguments: Any
    ) -> None:
        def make(spec: EnvironmentSpec) -> Stateful:
            built = transform(copy_spec(spec), **arguments) if callable(transform) else None
            if not isinstance(built, Stateful):
                raise TypeError(
                    f"{type(self).__name__}: expected a subclass of transforms.Stateful, got "
                    f"{transform!r:.60}. Give the class, and its arguments by keyword."
                )
            require_specs(type(built).__name__, built.source_spec, spec)
            return built

        super().__init__(environment)
        self._use(make)

    def _link_name(self, transform: Stateful) -> str:
        return type(transform).__name__


def require_specs(name: str, expected: EnvironmentSpec, found: EnvironmentSpec) -> None:
    if differences := diff(expected, found):
        raise SpecError(
            f"it was built for other specs ({'; '.join(differences)})",
            "Give it a source with the specs of its source_spec.",
        ).within(name)


def as_wrapper(item: Any) -> Any:
    """A subclass of `Stateful` as a function that wraps an environment; anything else as it is."""
    if isinstance(item, type) and issubclass(item, Stateful):
        return functools.partial(StatefulWrapper, transform=item)
    return item


def as_built(layer: Any, arguments: dict[str, Any]) -> tuple[type, dict[str, Any]]:
    """The class that a file names for the layer, perhaps a user's transform, and its arguments."""
    if type(layer) is StatefulWrapper:
        kind = type(layer._links[0].source)
        if getattr(arguments.get("transform"), "name", None) == kind.__name__:
            return kind, {key: value for key, value in arguments.items() if key != "transform"}
    return type(layer), arguments


def links_of(layer: Any) -> Sequence[Link]:
    """The layer's links. One that is not made of transforms has none."""
    return layer._links if isinstance(layer, Layer) else []


def has_statistics(environment: Any) -> bool:
    """Whether a stack has a normaliser."""
    return any(link.statistics for layer in walk(environment) for link in links_of(layer))


def state_of(layer: Layer) -> Any:
    """The state of the layer's transform."""
    return layer._link_states[0]


def save_shared(layer: Layer) -> Any:
    """For a batch's snapshot: what the layer that it applies holds for all rows together."""
    return [link.save() for link in layer._links], save_callables(layer._called_functions(), layer)


def load_shared(layer: Layer, saved: Any) -> None:
    """The reverse of `save_shared`."""
    for link, own in zip(layer._links, saved[0], strict=True):
        link.load(own)
    load_callables(layer._called_functions(), saved[1], layer)
