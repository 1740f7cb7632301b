"""A checkpoint as laya itself loads it: the source of each conversion, and what runs on a GPU."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import laya
import torch
from tokenizers import Tokenizer

from selector_service.decision.encoding import CHOICE, CheckpointSettings, Codec
from selector_service.decision.engine import Engine
from selector_service.runtime.network import Floats, Integers


class OptionLogits(torch.nn.Module):
    """laya's model, narrowed to `choice` questions. A padded marker gets a logit too, which the caller ignores."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(
        self,
        ids: torch.Tensor,
        mask: torch.Tensor,
        markers: torch.Tensor,
        positions: torch.Tensor | None = None,
        options: torch.Tensor | None = None,
    ) -> Any:
        kinds = torch.full_like(ids[:, 0], CHOICE)
        return self.model(ids, mask, markers, markers >= 0, kinds, position_ids=positions, option_ids=options)[0]


def load_agent(folder: Path, device: str | None) -> Any:
    """`laya.load` in float32. It gets links to the files, as it rewrites some tokenizer configurations in place."""
    with tempfile.TemporaryDirectory() as links:
        shutil.copytree(folder, links, copy_function=os.symlink, dirs_exist_ok=True)
        agent = laya.load(links, device=device)
    # laya builds the encoder in the type that its configuration names, which may have 16 bits.
    agent.model.float()
    return agent


def codec_of(agent: Any) -> Codec:
    tokenizer = Tokenizer.from_str(agent.tok.backend_tokenizer.to_str())
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return Codec(tokenizer, CheckpointSettings.of(agent))


def agent_engine(agent: Any) -> Engine:
    """Run on the agent's own device. In float32, as 16-bit GPU kernels round differently for each batch size."""
    module = OptionLogits(agent.model)

    @torch.inference_mode()
    def run(inputs: Sequence[Integers]) -> Floats:
        logits: Floats = module(*(torch.from_numpy(matrix).to(agent.device) for matrix in inputs)).cpu().numpy()
        return logits

    return Engine(codec_of(agent), run, f"float32 on {agent.device.type}", width_step=128, batch_tokens=8192)
