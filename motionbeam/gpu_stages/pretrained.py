"""Load a network with transformers, running no code that came with it."""

from typing import Any

import torch
import transformers

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def load_network(kind: Any, folder: str, dtype: torch.dtype) -> tuple[Any, set[str]]:
    """The network as one of transformers' Auto classes reads it, and the weights that it lacks."""
    network, report = kind.from_pretrained(
        folder,
        dtype=dtype,
        attn_implementation=None,  # a model's own choice may name a kernel to download
        output_loading_info=True,
        trust_remote_code=False,
    )
    return network.eval(), set(report["missing_keys"])


def load_processor(kind: Any, folder: str) -> Any:
    return kind.from_pretrained(folder, trust_remote_code=False)
