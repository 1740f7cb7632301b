"""The tools of a conversation, worked out turn by turn so that they change as seldom as they can.

Providers cache a prompt by its prefix, tools first, so a changed block has the whole conversation read again.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from toolsift.selection import Scored, Selection

# A block changes only when the chance that it lacks a needed tool is at least this.
_CHANGE_ABOVE = 0.3
# When it must change anyway, it also takes the best of the ranking, which later turns are likely to need.
_LOOK_AHEAD = 8
_MAX_SELECTED = 24
_SURE = 0.9


@dataclass(frozen=True, slots=True)
class Wish:
    """The part of one turn's selection that is worth remembering."""

    selected: tuple[Scored, ...]
    ranked: tuple[str, ...]
    sure: bool

    @classmethod
    def of(cls, selection: Selection) -> "Wish":
        ranked = tuple(name for name, _ in selection.ranking[:_LOOK_AHEAD])
        return cls(selection.selected, ranked, selection.probability >= _SURE)


class Block:
    """`places` maps each tool to the index of the message at which it joined.

    `cached` says that the tools stand ahead of the messages. If they do not, adding one costs nothing more than itself.
    """

    def __init__(self, max_tools: int, *, cached: bool) -> None:
        self.places: dict[str, int] = {}
        self._most, self._cached = max_tools or _MAX_SELECTED, cached
        self._selected: dict[str, None] = {}  # the longest unwanted first
        self._kept: dict[str, None] = {}
        self._started = False
        self.doubted = False
        """Some turn may have needed a tool although none was selected."""

    def keep(self, names: Iterable[str], at: int) -> None:
        """Add tools that stay whatever is selected later."""
        for name in names:
            self.places.setdefault(name, at)
            self._selected.pop(name, None)
            self._kept.pop(name, None)
            self._kept[name] = None

    def consider(self, wish: Wish, at: int) -> None:
        """Take one user turn into account."""
        wanted = [name for name, _ in wish.selected]
        missing = sum(chance for name, chance in wish.selected if name not in self.places)
        if not (self._started and self._cached):
            self._select(wanted, at)
        elif missing >= _CHANGE_ABOVE or (wanted and wanted[0] not in self.places):
            self._select([*wanted, *wish.ranked], at)
        else:
            self._select([name for name in wanted if name in self.places], at)
        self._started |= bool(wanted)
        self.doubted |= not (wanted or wish.sure)

    def trim(self, room: int, precious: Iterable[str]) -> bool:
        """Drop the tools used or wanted longest ago until `room` are left. Return whether any were dropped."""
        excess = len(self.places) - max(room, 0)
        if excess > 0:
            self.keep([*list(self._selected)[-_LOOK_AHEAD:], *precious], 0)
            for name in [*self._selected, *self._kept][:excess]:
                self._drop(name)
        return excess > 0

    def _select(self, best_first: list[str], at: int) -> None:
        for name in reversed(list(dict.fromkeys(best_first))[: self._most]):
            if name not in self._kept:
                self.places.setdefault(name, at)
                self._selected.pop(name, None)
                self._selected[name] = None
        while self._cached and len(self._selected) > self._most:
            self._drop(next(iter(self._selected)))

    def _drop(self, name: str) -> None:
        del self.places[name]
        self._selected.pop(name, None)
        self._kept.pop(name, None)
