"""Checks the arguments of a batch, and starts it on a back end."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from envkit._arguments import one_of, optional_seed, reads_switches, real_number, whole_number
from envkit._seeds import member_seeds, seed_or_random
from envkit._types import FilePath
from envkit.batch.base import MAX_SIZE, BatchEnvironment
from envkit.batch.from_engine import EngineBatch
from envkit.batch.workers import packing
from envkit.batch.workers.blueprint import Blueprint
from envkit.batch.workers.inline import InlinePool
from envkit.batch.workers.process import ProcessBackend
from envkit.batch.workers.ray_backend import RayBackend
from envkit.batch.workers.remote import RemotePool
from envkit.names.resolver import Name, is_name, resolve
from envkit.recipes.agent_ready import agent_ready as recipe
from envkit.suites.registry import has_engine, load_engine

_OWNER = "batch.make"
# Three weeks: longer than any step, and short enough for every system call.
_FOREVER = 2e6


def _seconds(name: str, value: float | None) -> float:
    if value is None:
        return _FOREVER
    return min(real_number(_OWNER, name, value, 0.001, finite=False), _FOREVER)


def _source(source: Any, agent_ready: bool) -> Name | Callable[..., Any]:
    if is_name(source):
        return resolve(source)  # Here, so that a mistake is refused before any worker starts.
    if not callable(source):
        raise TypeError(
            f"{_OWNER}: expected a name, or a function that builds an environment, got "
            f"{type(source).__name__}. Members cannot share one environment."
        )
    if agent_ready:
        raise ValueError(
            f"{_OWNER}: agent_ready goes with a name. Call make_environment in the factory."
        )
    return source


@reads_switches
def make(
    name_or_factory: FilePath | Callable[..., Any],
    size: int,
    backend: Literal["inline", "process", "ray"] = "inline",
    seed: int | None = None,
    *,
    workers: int | None = None,
    agent_ready: bool = False,
    wrappers: Iterable[Callable[[Any], Any]] = (),
    timeout: float | None = 60.0,
    startup_timeout: float | None = 300.0,
    restart: bool = False,
    address: str | None = None,
    ray_options: Mapping[str, Any] | None = None,
    **arguments: Any,
) -> BatchEnvironment:
    """Builds `size` environments, as one batch.

    Member i is seeded with `member_seed(seed, i)`, so a larger batch begins with the members of a
    smaller one. `inline` accepts `workers`, the timeouts and `restart` and does not use them, so
    that `backend` is the only argument to change when you debug. Members may have frozen
    normalisers, and inline members may share one set of `statistics`.

    Each worker is a new interpreter. Nothing is forked, so it is safe to have imported JAX or
    MuJoCo, and your script needs no `if __name__ == "__main__"`. Factories are sent with
    cloudpickle, so lambdas and local classes work. The suites, wrappers, spaces and Gymnasium ids
    that you have registered are sent too. A config file is read once, here.

    A worker that is restarted gives its members new seeds. They get again what `frozen` and a
    Gymnasium view's `set_attr` had set, but not what a `call` had changed. A `call` under way
    raises, since it may not be safe to repeat. The timestep that ends a lost episode repeats the
    last observation, with discount 1 and reward 0, or the nearest that the spec allows. If the new
    worker fails at once, the batch is closed.

    On Ray, a connection that you opened stays open. One that envkit opened, or a local Ray that it
    started, ends when the last batch closes. The local Ray, which `address="local"` also asks for,
    uses the loopback address, with the dashboard and usage statistics off. It starts with a
    temporary home folder, which stops Ray from querying cloud metadata services; members still see
    your own `HOME`.

    Ray's actors are spread over the nodes in proportion to their cores. They reserve no CPU, so
    that a second batch never waits for the first. With any of `ray_options` but `runtime_env`, Ray
    places them itself: `{"num_cpus": 1}` lets an autoscaler see the demand, and `{"num_gpus":
    0.25}` shares out GPUs. Actors that cannot be placed within `startup_timeout` are a
    `WorkerError`.

    >>> with make("gym:CartPole-v1", 3, seed=0) as batch:
    ...     batch.reset().observation.shape, batch.step([0, 1, 0]).reward.tolist()
    ((3, 4), [1.0, 1.0, 1.0])

    Args:
        name_or_factory: A task, a recipe or a config file, or a function that returns a dm_env, or
            a Gymnasium or PettingZoo environment. If the function has a parameter `seed` or
            `index`, it gets the member's own. If it has no `seed`, what it returns is reseeded.
            An `envpool:`, `gymnax:`, `jumanji:` or `playground:` task steps all members in one
            call.
        size: The number of members.
        backend: `"inline"`, `"process"` or `"ray"`.
        seed: Fixes the whole run, whatever the back end and the number of workers.
        workers: How many processes or actors share the members: at most `size`, and by default one
            for each core. For EnvPool, its threads.
        agent_ready: Builds a name with `make_environment`, not `load`.
        wrappers: Applied to each member, first to last. `seed` reaches the random ones.
        timeout: The seconds that a worker may take to answer, or None for no limit.
        startup_timeout: The same, for building its members.
        restart: Replaces a worker that dies or hangs, and truncates its episodes.
        address: The Ray cluster to join, where this process has joined none.
        ray_options: Options of each Ray actor, such as `num_gpus`.
        **arguments: Go to the suite or the factory.

    Raises:
        MemberError: A member could not be built.
        SpecError: The members' specs differ.
    """
    one_of(_OWNER, "backend", backend, ("inline", "process", "ray"))
    size = whole_number(_OWNER, "size", size, 1, MAX_SIZE)
    seed = optional_seed(_OWNER, seed)
    if workers is not None:
        workers = whole_number(_OWNER, "workers", workers, 1, size)
    timeout = _seconds("timeout", timeout)
    startup_timeout = _seconds("startup_timeout", startup_timeout)
    source = _source(name_or_factory, agent_ready)
    if seed is None and isinstance(source, Name):
        seed = source.own_seed()
    layers = tuple(wrappers) if isinstance(wrappers, Iterable) else (None,)
    if not all(map(callable, layers)):
        raise TypeError(f"{_OWNER}: wrappers must be a list of functions, got {wrappers!r:.60}.")
    if backend != "ray" and (address is not None or ray_options is not None):
        raise ValueError(f"{_OWNER}: address and ray_options need backend='ray'.")
    reseeds, seed = seed is not None, seed_or_random(seed)
    if isinstance(source, Name) and (task := source.task()) and has_engine(task):
        if source.is_task() and backend == "inline" and not layers:
            engine = load_engine(task, member_seeds(seed, size), workers, arguments)
            batch = EngineBatch(engine, seed)
            return batch.wrap(recipe, False) if agent_ready else batch
        warnings.warn(
            f"{_OWNER}: each member of {task} is made and stepped alone here, which is far slower. "
            "Give the bare name with no backend or wrappers, and then use batch.wrap.",
            stacklevel=2,
        )
    blueprint = Blueprint(source, arguments, agent_ready, layers, reseeds)
    if backend == "inline":
        # The workers' arguments go unused, so `backend` is the only one to change when debugging.
        return InlinePool(blueprint, size, seed)
    plan = packing.pack(blueprint)
    host = (
        ProcessBackend(size, timeout, startup_timeout)
        if backend == "process"
        else RayBackend(address, dict(ray_options or {}))
    )
    return RemotePool(
        host,
        plan,
        size,
        workers or min(size, host.cores()),
        seed=seed,
        timeout=timeout,
        startup_timeout=startup_timeout,
        restart=bool(restart),
    )
