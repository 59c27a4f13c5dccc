"""Loading of pretrained encoders from Hugging Face or a directory. No code from the checkpoint is run."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from treewright.models.vocabulary import PretrainedSpec
from treewright.utils.errors import TreewrightError

# The tested architectures. Each is bidirectional, and wraps its input in a start token and a separator token.
SUPPORTED_ARCHITECTURES = (
    "albert",
    "bert",
    "camembert",
    "distilbert",
    "electra",
    "modernbert",
    "mpnet",
    "roberta",
    "xlm-roberta",
)


def fetch_settings(name: str) -> dict[str, Any]:
    """Fetch and validate the config.json of encoder `name`."""
    with _translate_load_errors(name):
        settings = _sanitize_settings(_import_transformers().PreTrainedConfig.get_config_dict(name)[0])
        _build_transformer_config(settings)
    return settings


def fetch_pretrained(name: str) -> tuple[PretrainedSpec, dict[str, Tensor]]:
    """Return the settings and tokenizer of encoder `name`, which a model stores, and its weights."""
    settings, transformers = fetch_settings(name), _import_transformers()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    with _translate_load_errors(name):
        model, loading_info = transformers.AutoModel.from_pretrained(
            name, config=_build_transformer_config(settings), trust_remote_code=False, output_loading_info=True
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False).backend_tokenizer
        tokenizer.no_padding()
        tokenizer.no_truncation()
        # transformers would silently substitute random weights or an empty tokenizer for a missing part.
        if missing_keys := sorted(key for key in loading_info["missing_keys"] if not key.startswith("pooler.")):
            raise ValueError(f"it has no weights for {missing_keys[0]}")
        if len(tokenizer.encode("").ids) != 2 or tokenizer.get_vocab_size() < 16:
            raise ValueError("it has no tokeniser of BERT's kind")
    model.pooler = None
    return PretrainedSpec(settings=settings, tokeniser=tokenizer.to_str()), model.state_dict()


def build_transformer(pretrained: PretrainedSpec) -> Any:
    """Build the transformer with random weights. The settings may come from an untrusted saved model."""
    auto_model = _import_transformers().AutoModel
    try:
        model = auto_model.from_config(
            _build_transformer_config(pretrained.settings), dtype=torch.float32, trust_remote_code=False
        )
    except Exception as error:  # noqa: BLE001 (an invalid setting can raise any exception type)
        raise ValueError(f"the pretrained encoder's settings: {error}") from None
    model.pooler = None
    return model


@contextmanager
def _translate_load_errors(name: str) -> Iterator[None]:
    try:
        yield
    except TreewrightError:
        raise
    except Exception as error:  # noqa: BLE001 (the hub, safetensors and tokenizers have no common exception type)
        cause = " ".join(str(error).split())[:300]
        raise TreewrightError(
            f"model.pretrained: cannot load '{name}' ({cause}); name an encoder on Hugging Face, or its folder"
        ) from None


def _sanitize_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Keep only architecture-specific keys and numeric values, which may be legacy names of those keys.

    transformers sets any other key as an attribute, and some attributes name code to download and run.
    """
    if (model_type := settings.get("model_type")) not in SUPPORTED_ARCHITECTURES:
        raise ValueError(f"its model_type is {model_type!r}, and not one of {', '.join(SUPPORTED_ARCHITECTURES)}")
    transformers = _import_transformers()
    allowed_keys = (
        transformers.AutoConfig.for_model(model_type).to_dict().keys()
        - transformers.PreTrainedConfig().to_dict().keys()
    )
    allowed_keys |= {"model_type", "rope_scaling"}
    return {key: value for key, value in settings.items() if key in allowed_keys or type(value) in (int, float)}


def _build_transformer_config(settings: dict[str, Any]) -> Any:
    return _import_transformers().AutoConfig.for_model(**_sanitize_settings(settings))


def _import_transformers() -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")  # conversion calls a web service
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # silences the report on unused heads
    try:
        import transformers
    except ImportError:
        raise TreewrightError(
            "a pretrained encoder needs the transformers package; in a clone, run pip install '.[pretrained]'"
        ) from None
    return transformers
