"""What is asked of a selector and what it answers, free of protobuf."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from toolsift.v1 import selector_pb2, tool_pb2

RETRIEVAL = "retrieval"


class Turn(NamedTuple):
    role: str
    content: str


@dataclass(frozen=True, slots=True)
class Query:
    """The user's latest message and the turns before it, oldest first."""

    text: str
    history: tuple[Turn, ...] = ()


class Scored(NamedTuple):
    name: str
    probability: float


@dataclass(frozen=True, slots=True)
class Selection:
    """The fields of `SelectToolResponse`, which `selector.proto` describes."""

    tool: str
    probability: float
    selected: tuple[Scored, ...]
    ranking: tuple[Scored, ...]
    decided_by: str = RETRIEVAL
    degraded: tuple[str, ...] = ()
    calibrated: bool = True
    catalog_digest: str = ""
    retrieval_ms: float = 0.0
    decision_ms: float = 0.0

    @classmethod
    def from_proto(cls, message: selector_pb2.SelectToolResponse) -> Selection:
        return cls(
            tool=message.tool,
            probability=message.probability,
            selected=tuple(Scored(entry.name, entry.probability) for entry in message.selected),
            ranking=tuple(Scored(entry.name, entry.probability) for entry in message.ranking),
            decided_by=message.decided_by,
            degraded=tuple(message.degraded),
            calibrated=message.calibrated,
            catalog_digest=message.catalog_digest,
            retrieval_ms=message.retrieval_ms,
            decision_ms=message.decision_ms,
        )

    def to_proto(self) -> selector_pb2.SelectToolResponse:
        return selector_pb2.SelectToolResponse(
            tool=self.tool,
            probability=self.probability,
            selected=[tool_pb2.ScoredTool(name=name, probability=chance) for name, chance in self.selected],
            ranking=[tool_pb2.ScoredTool(name=name, probability=chance) for name, chance in self.ranking],
            decided_by=self.decided_by,
            degraded=self.degraded,
            calibrated=self.calibrated,
            catalog_digest=self.catalog_digest,
            retrieval_ms=self.retrieval_ms,
            decision_ms=self.decision_ms,
        )
