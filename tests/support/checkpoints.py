"""Small real laya checkpoints with seeded random weights, made without a download."""

import torch
from laya.common import DecisionModel
from laya.train import save_checkpoint
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

from selector_service.decision.probes import probe_questions

SPECIAL_TOKENS = {"cls_token": "[CLS]", "pad_token": "[PAD]", "sep_token": "[SEP]", "mask_token": "[MASK]"}
SHAPE = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
# ModernBERT's first layer attends everywhere and its second within this window.
WINDOW = 32


def small_tokenizer():
    tokenizer = ByteLevelBPETokenizer()
    texts = [text for question in probe_questions() for text in (question.state, *question.options)]
    tokenizer.train_from_iterator(texts, 600, show_progress=False, special_tokens=list(SPECIAL_TOKENS.values()))
    return PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_str(tokenizer.to_str()), **SPECIAL_TOKENS)


def small_checkpoint(folder, *, architecture="modernbert", seed=0, alter=None, **config):
    """`alter` may change the model before it is saved, and `config` goes into laya's configuration."""
    torch.manual_seed(seed)
    tokenizer = small_tokenizer()
    ids = {"pad_token_id": 1, "bos_token_id": 0, "cls_token_id": 0, "eos_token_id": 2, "sep_token_id": 2}
    encoder = AutoModel.from_config(
        AutoConfig.for_model(
            architecture, vocab_size=len(tokenizer), local_attention=WINDOW, initializer_range=0.2, **SHAPE, **ids
        )
    )
    config = {"encoder": architecture, "head_layers": 1, "act_costs": {"ask": 1}, "max_len": 250, **config}
    model = DecisionModel(encoder, config["head_layers"])
    with torch.no_grad():
        # As initialised, every option would get nearly the same probability.
        model.type_emb.weight *= 0.1
        model.scorer[-1].weight *= 10
        if alter:
            alter(model)
    save_checkpoint(model, tokenizer, config, str(folder))
    return folder


def small_published(folder):
    """The published repository's layout: an English checkpoint, and a different one in `multilingual`."""
    small_checkpoint(folder / "multilingual", seed=1)
    return small_checkpoint(folder)
