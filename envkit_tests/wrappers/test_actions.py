import numpy as np
import pytest

from envkit import specs, transforms, wrappers
from envkit.specs import Array, BoundedArray, DiscreteArray
from envkit_tests.sources import acting, sent

BOX = BoundedArray((2,), np.float64, [0, -4], [10, 0], "box")


def test_squash():
    assert sent(wrappers.SquashActionWrapper, BOX, [99, -1]).tolist() == [10, -1]
    squashed = sent(wrappers.SquashActionWrapper, BOX, [np.arctanh(0.5), -np.inf], "tanh")
    assert squashed.tolist() == pytest.approx([7.5, -4])
    assert type(wrappers.SquashActionWrapper(acting(BOX), "tanh").action_spec()) is Array
    assert transforms.Tanh(BOX)([7.5, -2]).tolist() == pytest.approx([np.arctanh(0.5), 0])


def test_one_hot():
    offset = BoundedArray((), np.int64, -1, 1)
    assert sent(wrappers.OneHotActionWrapper, offset, [1, 0, 0]) == -1
    assert sent(wrappers.OneHotActionWrapper, offset, [0.1, 0.2, 0.7], strict=False) == 1
    spec = wrappers.OneHotActionWrapper(acting(offset)).action_spec()
    assert (spec.shape, spec.dtype) == ((3,), np.float32)
    for bad in ([0, 0, 0], [1, 1, 0], [0.5, 0.5, 0]):
        with pytest.raises(ValueError, match="one-hot"):
            sent(wrappers.OneHotActionWrapper, offset, bad)
        with pytest.raises(ValueError, match="one-hot"):
            spec.validate(np.float32(bad))
    with pytest.raises(ValueError, match="no leaf is a discrete scalar"):
        wrappers.OneHotActionWrapper(acting(BOX))


def test_discretize():
    grid = [sent(wrappers.DiscretizeActionWrapper, BOX, index, 3).tolist() for index in range(9)]
    assert grid == [[x, y] for x in (0, 5, 10) for y in (-4, -2, 0)]
    assert transforms.Discretize(BOX, 3)(np.array(grid) + 0.4).tolist() == list(range(9))
    assert sent(wrappers.DiscretizeActionWrapper, BOX, [4, 1], 5, joint=False).tolist() == [10, -3]
    with pytest.raises(ValueError, match="from 0 to 8, got 9"):
        sent(wrappers.DiscretizeActionWrapper, BOX, 9, 3)
    with pytest.raises(ValueError, match="too many combinations"):
        wrappers.DiscretizeActionWrapper(acting(BoundedArray((21,), float, 0, 1)), 3)
    with pytest.raises(ValueError, match="action/x: has no bounds"):
        wrappers.DiscretizeActionWrapper(acting({"x": Array((), float)}), 3)


def test_select_fills_the_other_keys():
    spec = {"box": BOX, "key": DiscreteArray(3), "gain": BoundedArray((), float, 1, 2)}
    inner = sent(wrappers.SelectActionWrapper, spec, 2, "key")
    assert (inner["key"], inner["box"].tolist(), inner["gain"]) == (2, [0, 0], 1)
    assert sent(wrappers.SelectActionWrapper, spec, 2, "key", {"gain": 1.5})["gain"] == 1.5
    with pytest.raises(ValueError, match="Did you mean 'gain'"):
        wrappers.SelectActionWrapper(acting(spec), "gian")
    with pytest.raises(ValueError, match="action/gain: expected a value in"):
        wrappers.SelectActionWrapper(acting(spec), "key", {"gain": 5})


def test_flatten_and_concat():
    matrix = BoundedArray((2, 2), np.float32, 0, 9)
    assert sent(wrappers.FlattenActionWrapper, matrix, [1, 2, 3, 4]).tolist() == [[1, 2], [3, 4]]
    inner = sent(wrappers.ConcatActionWrapper, {"m": matrix, "b": BOX}, [5, -1, 1, 2, 3, 4])
    assert (inner["b"].tolist(), inner["m"].tolist()) == ([5, -1], [[1, 2], [3, 4]])
    with pytest.raises(ValueError, match="action/k: is discrete"):
        wrappers.ConcatActionWrapper(acting({"k": DiscreteArray(2), "b": BOX}))


def test_a_function_of_the_action():
    def corner(index):
        return [10 * index, 0]

    assert sent(wrappers.MapActionWrapper, BOX, 1, corner, DiscreteArray(2)).tolist() == [10, 0]
    action = np.array([4.0, -4])
    halved = sent(wrappers.MapActionWrapper, BOX, action, lambda a: np.divide(a, 2, out=a))
    assert (halved.tolist(), action.tolist()) == ([2, -2], [4, -4])
    assert specs.equal(wrappers.MapActionWrapper(acting(BOX), abs).action_spec(), BOX)
