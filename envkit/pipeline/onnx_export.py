"""A pipeline and a policy as one ONNX model. docs/pipelines.md has its inputs and outputs."""

from __future__ import annotations

import copy
import os
import pathlib
from collections.abc import Collection
from typing import Any

import numpy as np
from dm_env.specs import Array

from envkit._extras import require
from envkit._files import atomic_write
from envkit._types import FilePath, SpecTree, TimeStep, ValueTree
from envkit.errors import SpecError, UnsupportedError, brief_error
from envkit.pipeline.functions import Functions
from envkit.specs.bounds import is_numeric
from envkit.specs.images import image_axes
from envkit.specs.namespaces import namespace
from envkit.specs.reading import Reader
from envkit.specs.rows import Rows, batched
from envkit.specs.sampling import sample
from envkit.specs.structure import Structure, map_leaves, path_name
from envkit.specs.timesteps import FIRST, LAST, MID, STEP_TYPE
from envkit.transforms.chain import StepChain

# By default onnxruntime reports each model that it loads to its makers, and this is only a trial.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
torch, onnxruntime, onnxscript, passes = (
    require(name, "onnx")
    for name in ("torch", "onnxruntime", "onnxscript", "onnx_ir.passes.common")
)

_OWNER = "Pipeline.to_onnx"
_FLAG = Array((), bool)
# The trial's steps, and the one at which its first row restarts.
_STEPS, _RESTART = 12, 7
# Shares of a leaf's largest value. Each layer that resizes or greys may be a level off OpenCV.
_TOLERANCE, _IMAGE_TOLERANCE = 1e-4, 2e-2

Named = dict[str, Any]


def write(path: FilePath, chain: StepChain, policy: Any) -> None:
    if not isinstance(policy, torch.nn.Module):
        raise TypeError(f"{_OWNER}: expected a torch.nn.Module, got {type(policy).__name__}.")
    step = _Step(chain, copy.deepcopy(policy).cpu())
    _require_action(step)
    with atomic_write(pathlib.Path(path).expanduser()) as file:
        try:
            model = _tried_model(step)
        except _Unfit as error:
            raise _refusal(chain, error) from error.__cause__
        file.write(model.SerializeToString())


def _require_action(step: _Step) -> None:
    """Calls the policy once, so that its plain mistakes are not taken for the exporter's."""
    observation = step.seen.tree(_zeros(step.seen.leaves, (3,)))
    try:
        with torch.no_grad():
            action = step.policy(observation)
    except RuntimeError as error:
        raise SpecError(
            f"the policy raised {brief_error(error)}",
            "It gets a batch in the dtypes of the pipeline's spec. For float32, add a "
            "SinglePrecisionWrapper.",
        ).within(_OWNER) from error
    Reader(step.chain.spec.actions, _OWNER, "the policy's action").read(action, (3,))


class _Unfit(Exception):
    """The exporter or the runtime failed, or the model gave other values."""


def _refusal(chain: StepChain, error: _Unfit) -> UnsupportedError:
    """Names the first layer that is unfit by itself, or else the policy."""
    for link in chain.links:
        try:
            _tried_model(_Step(StepChain(link.transform.source_spec, [link]), None))
        except _Unfit as own:
            return UnsupportedError(
                f"{_OWNER}: {link.name} cannot be exported: {own}. Apply it outside the model, "
                f"and take only the layers outside it, with above={link.name}."
            )
    return UnsupportedError(
        f"{_OWNER}: the policy cannot be exported: {error}. It must take any batch size, keep no "
        "state, draw no random numbers, and not branch on values, as torch.distributions does "
        "without validate_args=False."
    )


class _Port:
    """The model's inputs or outputs for one tree of values."""

    def __init__(self, name: str, spec: SpecTree) -> None:
        self.reader = Reader(spec, _OWNER, name)
        self.structure = self.reader.structure
        self.leaves = {path_name((name, *p)): leaf for p, leaf in self.structure.items()}
        if len(self.leaves) < len(self.structure.leaves):
            raise UnsupportedError(f"{_OWNER}: two leaves of the {name} have one path. Rename one.")
        for path, leaf in self.leaves.items():
            if not is_numeric(leaf):
                raise UnsupportedError(
                    f"{_OWNER}: {path} is text, which a model cannot take. Drop it with a "
                    "FilterObservationWrapper, and take the pipeline with that as `above`."
                )

    def named(self, value: ValueTree) -> Named:
        return dict(zip(self.leaves, self.structure.flatten(value), strict=True))

    def tree(self, named: Named) -> ValueTree:
        return self.structure.unflatten([named[name] for name in self.leaves])


class _Step(torch.nn.Module):  # type: ignore[name-defined]
    """From the source's timestep to its action. With no policy, the agent's action is an input.

    Beside the model's own outputs it has `seen`, the agent's observation, for the trial.
    """

    def __init__(self, chain: StepChain, policy: Any) -> None:
        super().__init__()
        self.chain, self.policy, source = chain, policy, chain.source_spec
        self.layers = Structure(map_leaves(lambda _, x: Array(x.shape, x.dtype), chain.init((), 0)))
        # The flag says that a row has begun, so that a state of zeros is always a new one.
        kept = [_FLAG, *self.layers.leaves]
        self.state, self.next_state = _Port("state", kept), _Port("next_state", kept)
        self.observation = _Port("observation", source.observations)
        self.reward, self.discount = (
            _Port("reward", source.rewards),
            _Port("discount", source.discounts),
        )
        self.seen, self.chosen = (
            _Port("seen", chain.spec.observations),
            _Port("chosen", chain.spec.actions),
        )
        self.action = _Port("action", source.actions)
        self.always = {**self.observation.leaves, "is_first": _FLAG}
        self.always |= self.chosen.leaves if policy is None else {}
        self.inputs = self.always | self.reward.leaves | self.discount.leaves | self.state.leaves
        self.eval()

    def forward(self, given: Named) -> Named:
        xp, shape = namespace(given["is_first"]), tuple(given["is_first"].shape)
        inputs = _zeros(self.inputs, shape) | given

        def read(port: _Port) -> ValueTree:
            return port.reader.read_in(xp, port.tree(inputs), shape)

        has_begun, *leaves = read(self.state)
        first = inputs["is_first"] | ~has_begun if "state/0" in given else inputs["is_first"]
        timestep = TimeStep(
            xp.astype(torch.where(first, FIRST, MID), STEP_TYPE.dtype),
            Rows(self.chain.source_spec.rewards, blank=0).blanked(read(self.reward), first),
            Rows(self.chain.source_spec.discounts, blank=1).blanked(read(self.discount), first),
            read(self.observation),
        )
        layers, seen = self.chain.observe(self.layers.unflatten(leaves), timestep, shape)
        chosen = self.chosen.tree(inputs) if self.policy is None else self.policy(seen.observation)
        chosen = self.chosen.reader.read_in(xp, chosen, shape)
        layers, action = self.chain.act(layers, chosen, shape)

        state = [torch.ones_like(first), *self.layers.flatten(layers)]
        outputs = _cast(self.action, action) | _cast(self.seen, seen.observation)
        named = _cast(self.next_state, state).items()
        return outputs | {name: x for name, x in named if name.removeprefix("next_") in given}


def _dtype(leaf: Array) -> Any:
    return getattr(torch, leaf.dtype.name)


def _cast(port: _Port, value: ValueTree) -> Named:
    return {name: x.to(_dtype(port.leaves[name])) for name, x in port.named(value).items()}


def _zeros(leaves: dict[str, Array], shape: tuple[Any, ...]) -> Named:
    return {name: torch.zeros(shape + x.shape, dtype=_dtype(x)) for name, x in leaves.items()}


def _tried_model(step: _Step) -> Any:
    try:
        model = _model(step, _needed_inputs(step))
        session = onnxruntime.InferenceSession(model.SerializeToString())
        for size in (1, 4):
            _compare(step, session, size)
    except (SpecError, UnsupportedError, _Unfit):
        raise
    except Exception as error:
        raise _Unfit(brief_error(error.__cause__ or error)) from error
    for output in [item for item in model.graph.output if item.name in step.seen.leaves]:
        model.graph.output.remove(output)
    return model


def _traced(step: _Step, names: Collection[str]) -> Any:
    given = _zeros({name: x for name, x in step.inputs.items() if name in names}, (3,))
    rows = {name: {0: torch.export.Dim("batch")} for name in given}
    return torch.export.export(step, (given,), dynamic_shapes=(rows,))


def _needed_inputs(step: _Step) -> list[str]:
    """Those on which the agent's observation or the action depends, now or at a later step."""
    program = _traced(step, step.inputs)
    signature, nodes = program.graph_signature, {node.name: node for node in program.graph.nodes}
    inputs = dict(zip(signature.user_inputs, step.inputs, strict=True))
    names = [*step.action.leaves, *step.seen.leaves, *step.state.leaves]
    outputs = dict(zip(names, signature.user_outputs, strict=True))
    reached, frontier = set(), [outputs[name] for name in names if name not in step.state.leaves]
    while frontier:
        name = frontier.pop()
        # The batch size may be read off any input, and tells nothing of its values.
        if name not in reached and nodes[name].target != torch.ops.aten.sym_size.int:
            reached.add(name)
            frontier += [node.name for node in nodes[name].all_input_nodes]
            frontier += [outputs[inputs[name]]] if inputs.get(name) in outputs else []
    return [name for node, name in inputs.items() if node in reached or name in step.always]


def _model(step: _Step, inputs: list[str]) -> Any:
    following = [f"next_{name}" for name in inputs if name in step.state.leaves]
    program = torch.onnx.export(
        _traced(step, inputs),
        input_names=inputs,
        output_names=[*step.action.leaves, *step.seen.leaves, *following],
        custom_translation_table={torch.ops.aten.where.self: _where},
        verbose=False,
    )
    # The exporter notes each node's stack trace, with the paths of this machine.
    passes.ClearMetadataAndDocStringPass()(program.model)
    return program.model_proto


def _where(condition: Any, chosen: Any, other: Any) -> Any:
    """onnxruntime has no `Where` for bool or int16, so those go through int32."""
    op, dtypes = onnxscript.opset18, onnxscript.ir.DataType
    if chosen.dtype not in (dtypes.BOOL, dtypes.INT16):
        return op.Where(condition, chosen, other)
    wide = (op.Cast(x, to=dtypes.INT32) for x in (chosen, other))
    return op.Cast(op.Where(condition, *wide), to=chosen.dtype)


def _compare(step: _Step, session: Any, size: int) -> None:
    """Runs the model beside the NumPy pipeline, on samples."""
    functions, rng = Functions(step.chain), np.random.default_rng(size)
    source, wanted = step.chain.source_spec, [item.name for item in session.get_inputs()]
    has_images = any(map(image_axes, step.observation.leaves.values()))
    state, restarts = functions.init((size,), 0), np.ones(size, bool)
    inputs = {name: np.zeros((size, *x.shape), x.dtype) for name, x in step.state.leaves.items()}
    for t in range(1, _STEPS):
        observation, _, reward, discount = sample(batched(source, size), rng)
        chosen = sample(batched(step.chain.spec.actions, size), rng)
        inputs |= step.observation.named(observation) | step.chosen.named(chosen)
        inputs |= step.reward.named(reward) | step.discount.named(discount)
        inputs["is_first"] = restarts
        results = session.run(None, {name: inputs[name] for name in wanted})
        found = {item.name: x for item, x in zip(session.get_outputs(), results, strict=True)}
        inputs |= {name.removeprefix("next_"): found[name] for name in found}

        timestep = TimeStep(np.where(restarts, FIRST, MID), reward, discount, observation)
        state, seen = functions.observe(state, timestep)
        tolerance = _IMAGE_TOLERANCE if has_images else _TOLERANCE
        _require_close(found, step.seen.named(seen.observation), tolerance)
        if step.policy is not None:
            # From what the model saw, so that a rounding there cannot tip a discrete choice.
            with torch.no_grad():
                chosen = step.policy(
                    map_leaves(lambda _, x: torch.tensor(x), step.seen.tree(found))
                )
        state, action = functions.act(state, map_leaves(lambda _, x: np.asarray(x), chosen))
        _require_close(found, step.action.named(action), _TOLERANCE)
        restarts = seen.step_type == LAST
        restarts[0] |= t == _RESTART


def _require_close(found: Named, expected: Named, tolerance: float) -> None:
    for name, value in expected.items():
        value = np.asarray(value, float)
        room = tolerance * np.abs(value[np.isfinite(value)]).max(initial=1)
        if found[name].shape != value.shape or not np.allclose(found[name], value, 0, room, True):
            what = name.replace("seen", "agent's observation", 1)
            raise _Unfit(f"in onnxruntime, the {what} differs from NumPy's")
