"""What is asked of laya, and what comes back."""

from dataclasses import dataclass
from typing import Any, Literal

from selector_service.decision.checkpoints import Checkpoint
from toolsift.errors import ToolsiftError


@dataclass(frozen=True)
class Question:
    """A laya `choice` question. The options are its labels, without descriptions, and must differ."""

    state: str
    instructions: str
    options: tuple[str, ...]

    def for_laya(self) -> dict[str, Any]:
        """The question as `laya.Agent.predict` takes it."""
        return {"type": "choice", "instructions": self.instructions, "criteria": list(self.options)}


@dataclass(frozen=True)
class Verdict:
    """A probability for each option, in the question's order, and the checkpoint that gave them."""

    probabilities: tuple[float, ...]
    checkpoint: Checkpoint


class NoTimeError(ToolsiftError):
    """laya cannot answer in time."""

    def __init__(self, reason: Literal["deadline", "queue_full"]) -> None:
        super().__init__(f"no time to ask laya: {reason}")
        self.reason = reason
