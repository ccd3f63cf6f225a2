"""Which keys take which action."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from envkit._arguments import whole_number

COMMANDS = {"r": "reset", "c": "wait mode", "n": "no-op", "x": "resync", "escape": "quit"}
PICKERS = ("[", "]", "return")
ARROWS = {"up": "w", "down": "s", "left": "a", "right": "d"}
_WORDS = {"UP": "w", "DOWN": "s", "LEFT": "a", "RIGHT": "d", "FIRE": "space"}
_PLAYABLE = {*"abcdefghijklmnopqrstuvwxyz0123456789", "space"} - set(COMMANDS)
_BUTTONS = {**_WORDS, "B": "space", "A": "j", "C": "k", "X": "u", "Y": "i", "START": "p"}
# By the number of actions. Where there are three, the middle one usually does nothing.
_PLAIN = {1: {}, 2: {"a": 0, "d": 1}, 3: {"a": 0, "s": 1, "d": 2}}


def _meanings(env: Any, count: int) -> list[str]:
    names = getattr(env, "action_meanings", None)
    if names is None and hasattr(core := getattr(env, "unwrapped", None), "get_action_meanings"):
        names = core.get_action_meanings()  # type: ignore[union-attr]
    return list(names) if names is not None and len(names) == count else []


class KeyBindings:
    """Maps the keys that are held to the number of an action."""

    def __init__(
        self,
        env: Any,
        count: int,
        keys: Mapping[str, int] | None = None,
        noop_action: int | None = None,
    ) -> None:
        self.count, self._names = count, _meanings(env, count)
        buttons = getattr(env, "buttons", None) or ()
        self._adds = keys is None and bool(buttons) and 2 ** len(buttons) == count
        if self._adds:
            bits = {name: count >> (index + 1) for index, name in enumerate(buttons)}
            keys = {key: bits[name] for name, key in _BUTTONS.items() if name in bits}
            self._labels = {bit: str(name) for name, bit in bits.items()}
        else:
            self._labels = dict(enumerate(self._names))
        self._bound: dict[frozenset[str], int] = {}
        for combination, index in (self._defaults() if keys is None else keys).items():
            parts = frozenset(str(combination).split("+"))
            if not parts <= _PLAYABLE:
                raise ValueError(
                    f"play: cannot bind {combination!r}. Use letters other than r, c, n and x, "
                    "digits and space, joined by +."
                )
            self._bound[parts] = whole_number("play", f"key {combination}", index, 0, count - 1)
        if noop_action is None:
            plain = int(count == 3 and not self._names)
            noop_action = self._names.index("NOOP") if "NOOP" in self._names else plain
        self.noop_action = whole_number("play", "noop_action", noop_action, 0, count - 1)

    def _defaults(self) -> dict[str, int]:
        named = {
            "+".join(key for word, key in _WORDS.items() if word in name): index
            for index, name in enumerate(self._names)
        }
        named.pop("", None)
        plain = dict(zip(("a", "s", "d", "w", "space"), range(self.count), strict=False))
        return named or _PLAIN.get(self.count, plain)

    def action(self, held: Collection[str]) -> int | None:
        """The action of the largest combination among `held`, or else of a digit, or None."""
        matches = [keys for keys in self._bound if keys <= set(held)]
        if matches and self._adds:
            return sum(self._bound[keys] for keys in matches)
        if matches:
            return self._bound[max(matches, key=len)]
        digits = (int(key) for key in sorted(held) if key in _PLAYABLE and key.isdigit())
        return next((digit for digit in digits if digit < self.count), None)

    def name(self, index: int) -> str:
        return self._labels.get(index, str(index))

    def legend(self) -> list[str]:
        """A few words for each key. Combinations are left out where their names spell them."""
        return [
            f"{'+'.join(sorted(keys))}: {self.name(index)}"
            for keys, index in self._bound.items()
            if len(keys) == 1 or not self._names
        ] + [f"0-{min(self.count, 10) - 1}: by number"]
