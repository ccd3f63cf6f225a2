"""A pipeline in PyTorch's compilers, in JAX's export, and as an ONNX model."""

import copy
import pickle

import dm_env
import numpy as np
import pytest
import tree

import envkit
from envkit import Pipeline, specs, transforms, wrappers
from envkit.testing import fakes
from envkit_tests.pipeline.test_libraries import assert_close, pendulum_pipeline, stepper

pytestmark = pytest.mark.engines
PENDULUM = "gym:Pendulum-v1"


def steps(size):
    """Actions and timesteps, in which one row restarts early."""
    batch = envkit.batch.make(PENDULUM, size, seed=0, max_episode_steps=4)
    actions = np.random.default_rng(0).uniform(-1, 1, (7, size, 1)).astype(np.float32)
    return [(a, batch.step(a, restart=[0] * (t == 2))) for t, a in enumerate(actions)]


def assert_runs_alike(pipeline, function, convert, size=2):
    step, state = stepper(pipeline), pipeline.init(size)
    theirs = tree.map_structure(convert, state)
    for inputs in steps(size):
        state, expected = step(state, inputs)
        theirs, found = function(theirs, tree.map_structure(convert, inputs))
        assert_close(found, expected)


def flattened(function, *model):
    """`function` on flat leaves, and a way to call such a one with trees."""

    def flat(*leaves):
        return tree.flatten(function(*tree.unflatten_as(model, leaves)))

    result = function(*model)
    return flat, lambda made: lambda *trees: tree.unflatten_as(result, made(*tree.flatten(trees)))


def test_torch_compile_makes_one_graph_once():
    import torch

    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    pipeline = pendulum_pipeline()
    compiled = torch.compile(stepper(pipeline), fullgraph=True, backend=backend)
    assert_runs_alike(pipeline, compiled, torch.tensor)
    assert len(graphs) == 1


def test_compiled_pipelines_and_their_copies_keep_their_own_values():
    import torch

    @torch.compile(fullgraph=True, backend="aot_eager")
    def begin(pipeline, state, timestep):
        return pipeline.observe(state, timestep)[1]

    for factor, copied in ((2, copy.deepcopy), (3, lambda x: pickle.loads(pickle.dumps(x)))):
        scale = Pipeline.of(wrappers.FrameStackingWrapper(envkit.load(PENDULUM), factor))
        scale, observation = copied(scale), torch.ones(3, requires_grad=True)
        seen = begin(scale, scale.init(), dm_env.restart(observation))
        seen.observation.sum().backward()
        assert (seen.reward, seen.observation.shape) == (None, (3, factor))
        assert observation.grad.tolist() == [1, 1, 1]


def test_torch_compile_passes_on_a_refusal():
    import torch

    pipeline = Pipeline.of(wrappers.ActionNoiseWrapper(envkit.load(PENDULUM), 1))
    act = torch.compile(pipeline.act, fullgraph=True, backend="aot_eager")
    with pytest.raises(Exception, match="ActionNoiseWrapper cannot be traced"):
        act(pipeline.init(), torch.ones(1))


def test_torch_vmap_and_export():
    import torch

    pipeline = pendulum_pipeline()
    assert_runs_alike(pipeline, torch.vmap(stepper(pipeline)), torch.tensor)

    model = tree.map_structure(torch.tensor, (pipeline.init(2), steps(2)[0]))
    flat, on_trees = flattened(stepper(pipeline), *model)
    leaves = tuple(tree.flatten(model))
    rows = tuple({0: torch.export.Dim("batch")} for _ in leaves)
    program = torch.export.export(module(flat), leaves, dynamic_shapes=(rows,))
    assert_runs_alike(pipeline, on_trees(program.module()), torch.tensor, size=5)


def test_jax_export_with_any_batch_size():
    import jax

    pipeline, (size,) = pendulum_pipeline(), jax.export.symbolic_shape("batch")
    model = tree.map_structure(jax.numpy.asarray, (pipeline.init(2), steps(2)[0]))
    flat, on_trees = flattened(stepper(pipeline), *model)
    shapes = [jax.ShapeDtypeStruct((size, *x.shape[1:]), x.dtype) for x in tree.flatten(model)]
    exported = jax.export.export(jax.jit(flat))(*shapes)
    assert_runs_alike(pipeline, on_trees(jax.jit(exported.call)), jax.numpy.asarray, size=5)


def module(function):
    import torch

    class Module(torch.nn.Module):
        def forward(self, *arguments):
            return function(*arguments)

    return Module()


def exported(env, policy, folder):
    """The model's input names, and a function that steps it, from a state of zeros."""
    import onnxruntime

    Pipeline.of(env).to_onnx(folder / "a.onnx", module(policy))
    session, state = onnxruntime.InferenceSession(folder / "a.onnx"), {}
    dtypes = {"tensor(float)": "float32", "tensor(double)": "float64"}

    def step(inputs):
        for item in session.get_inputs():
            shape = (len(inputs["is_first"]), *item.shape[1:])
            dtype = dtypes.get(item.type, item.type[7:-1])
            state.setdefault(item.name, np.zeros(shape, dtype))
            state[item.name] = np.asarray(inputs.get(item.name, state[item.name]), dtype)
        names = [item.name for item in session.get_outputs()]
        outputs = dict(zip(names, session.run(None, state), strict=True))
        state.update({n[5:]: outputs.pop(n) for n in names if n.startswith("next_")})
        return outputs

    return [item.name for item in session.get_inputs()], step


def source(observations, actions=None):
    spec = envkit.make_environment_spec(envkit.load(PENDULUM))
    spec = spec._replace(observations=observations, actions=actions or spec.actions)
    return fakes.RandomEnvironment(spec)


def test_the_model_remembers_restarts_and_rescales(tmp_path):
    env = wrappers.MapObservationWrapper(source(specs.Array((1,), np.float32)), lambda x: x * 2)
    env = wrappers.FrameStackingWrapper(env, 2, flatten=True, padding="repeat")
    env = wrappers.StepLimitWrapper(wrappers.CanonicalSpecWrapper(env, clip=True), 3)
    names, step = exported(env, lambda seen: seen.sum(-1, keepdim=True) / 100, tmp_path)
    assert names == ["observation", "is_first", "state/0", "state/1"]
    # A state of zeros begins an episode by itself. An action is twice the two doubled frames' sum.
    for readings, is_first, torques in [
        ([1, 2], [False, True], [8, 16]),
        ([3, 90], [False, False], [16, 200]),
        ([5, 5], [True, False], [40, 200]),
    ]:
        (action,) = step({"observation": np.c_[readings], "is_first": is_first}).values()
        np.testing.assert_allclose(action[:, 0] * 100, torques, rtol=1e-5)
    assert envkit.__path__[0].encode() not in (tmp_path / "a.onnx").read_bytes()


def test_the_model_takes_nested_leaves_images_and_a_shown_reward(tmp_path):
    import torch

    observations = {
        "camera": specs.BoundedArray((12, 16, 3), np.uint8, 0, 255),
        "body": {"touch": specs.Array((2,), bool), "ticks": specs.Array((), np.uint16)},
    }
    actions = {"grip": specs.Array((), bool), "gear": specs.DiscreteArray(3, np.uint16)}
    env = wrappers.GrayscaleWrapper(source(observations, actions), keys=["camera"])
    env = wrappers.FrameStackingWrapper(wrappers.ResizeWrapper(env, 4, keys=["camera"]), 2)
    env = wrappers.ObservationActionRewardWrapper(wrappers.ActionDelayWrapper(env, 1))

    def policy(seen):
        is_bright = seen.observation["camera"].flatten(1).amax(1) > 100
        grip = seen.observation["body"]["touch"][:, 0, -1] & is_bright
        return {"grip": grip, "gear": torch.clamp(seen.reward, 0, 2).int()}

    names, step = exported(env, policy, tmp_path)
    paths = ["observation/body/ticks", "observation/body/touch", "observation/camera"]
    assert names[:5] == [*paths, "is_first", "reward"]
    bright = {paths[1]: [[True, False]], paths[2]: np.full((1, 12, 16, 3), 200)}
    dark = {paths[1]: [[False, False]], "is_first": [False], "reward": [2]}
    found = [step(bright | {"is_first": [True], "reward": [1]}), step(dark), step(dark)]
    # Actions come a step late, and FIRST has no reward.
    assert [(x["action/grip"], x["action/gear"]) for x in found] == [(1, 0), (1, 0), (0, 2)]
    assert found[0]["action/gear"].dtype == np.uint16


class Sorted(transforms.Transform):
    """Gives other values under a trace."""

    def __init__(self, spec):
        super().__init__(spec, spec)

    def apply(self, value, lead):
        return np.sort(value) if isinstance(value, np.ndarray) else value + 0


@pytest.mark.parametrize(
    ("wrap", "policy", "words"),
    [
        (
            lambda x: wrappers.ObservationNoiseWrapper(x, 1),
            None,
            "ObservationNoiseWrapper .*random",
        ),
        (
            lambda x: wrappers.MapObservationWrapper(x, np.sort),
            None,
            "MapObservationWrapper cannot",
        ),
        (
            lambda x: wrappers.TransformWrapper(x, observation=Sorted),
            None,
            "TransformWrapper cannot be exported: .*differs",
        ),
        (lambda x: x, lambda x: x[:, :1] + x[:, :1].clone().normal_(), "the policy cannot"),
        (lambda x: x, lambda x: x[:3, :1].reshape(3, 1), "the policy cannot"),
        (lambda x: source({"name": specs.StringArray(())}), None, "observation/name is text"),
    ],
)
def test_what_cannot_be_exported_is_named_and_leaves_the_old_file(wrap, policy, words, tmp_path):
    (path := tmp_path / "a.onnx").write_text("old")
    pipeline = Pipeline.of(wrap(envkit.make_environment(PENDULUM)))
    with pytest.raises(envkit.UnsupportedError, match=words):
        pipeline.to_onnx(path, module(policy or (lambda x: x[:, :1])))
    assert ([*tmp_path.iterdir()], path.read_text()) == ([path], "old")


def test_the_policy_is_exported_for_evaluation_and_left_as_it_was(tmp_path):
    import torch

    policy = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(3, 1))
    pipeline = Pipeline.of(envkit.make_environment(PENDULUM))
    pipeline.to_onnx(tmp_path / "a.onnx", policy)
    assert policy.training
    with pytest.raises(TypeError, match="torch.nn.Module, got function"):
        pipeline.to_onnx(tmp_path / "b.onnx", lambda x: x)
    with pytest.raises(envkit.SpecError, match="to_onnx.*action.*shape"):
        pipeline.to_onnx(tmp_path / "b.onnx", torch.nn.Linear(3, 2))
    with pytest.raises(envkit.SpecError, match="policy raised .*Double.*SinglePrecisionWrapper"):
        Pipeline.of(source(specs.Array((3,), float))).to_onnx(tmp_path / "b.onnx", policy)
