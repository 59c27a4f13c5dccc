import json
import os
from datetime import date
from functools import cache
from pathlib import Path
from string import ascii_lowercase, digits

import pytest

collect_ignore = ["cluster"]  # `make test-cluster` passes it explicitly

os.environ.setdefault("OMP_NUM_THREADS", "1")
for _variable in ("TREEWRIGHT_DATA", "STANZA_RESOURCES_DIR"):  # some tests change the working directory
    if os.environ.get(_variable):
        os.environ[_variable] = os.path.abspath(os.environ[_variable])


def _get_directory_or_skip(variable):
    directory = os.environ.get(variable)
    if not directory or not Path(directory).is_dir():
        pytest.skip(f"{variable} names no folder")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def data_dir():
    return _get_directory_or_skip("TREEWRIGHT_DATA")


@pytest.fixture(scope="session")
def stanza_dir():
    return _get_directory_or_skip("STANZA_RESOURCES_DIR")


@pytest.fixture(scope="session")
def make_transformer(tmp_path_factory):
    """Return a factory that saves a tiny random encoder with character subwords and returns its directory."""

    @cache
    def make(kind="bert", positions=66):
        import torch
        from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
        from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

        special_tokens, letters = ["[CLS]", "[PAD]", "[SEP]", "[UNK]"], ascii_lowercase + digits
        subwords = [*special_tokens, *letters, *(f"##{letter}" for letter in letters)]
        tokenizer = Tokenizer(
            models.WordPiece({subword: index for index, subword in enumerate(subwords)}, unk_token="[UNK]")
        )
        tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
        tokenizer.add_special_tokens(special_tokens)
        tokenizer.enable_padding(length=32)  # as the files of sentence-transformers do
        sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
        sizes |= {"vocab_size": len(subwords), "max_position_embeddings": positions, "pad_token_id": 1}
        sizes |= {"embedding_size": 8, "hidden_dim": 16}
        directory = tmp_path_factory.mktemp(kind)
        torch.manual_seed(0)
        AutoModel.from_config(AutoConfig.for_model(kind, **sizes)).save_pretrained(directory)
        PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(directory)
        return str(directory)

    return make


@pytest.fixture(scope="session", autouse=True)
def _private_home(tmp_path_factory):
    """Isolate tests from the developer's models, tracking server and cluster."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TREEWRIGHT_HOME", str(tmp_path_factory.mktemp("home")))
        for variable in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "MLFLOW_RUN_ID", "RAY_ADDRESS"):
            patch.delenv(variable, raising=False)
        yield


@pytest.fixture(scope="session")
def date_config(tmp_path_factory):
    """Bookings with a date, and payments with an amount that two pairs do not state."""
    import treewright

    directory = tmp_path_factory.mktemp("dates")
    days = [date(2020 + index % 5, 1 + index % 12, 1 + index % 28) for index in range(40)]
    calls = [(f"book a table on {day.day} {day:%B %Y}", "book", {"date": str(day)}) for day in days]
    calls += [
        (f"book a table {word}", "book", {"date": f"2024-05-0{day}"}) for word, day in [("today", 1), ("tomorrow", 2)]
    ]
    calls += [(f"pay {amount} dollars", "pay", {"amount": amount}) for amount in range(11, 51)]
    calls += [("pay the usual", "pay", {"amount": 73}), ("pay what I owe", "pay", {"amount": 88})]
    lines = (json.dumps({"text": text, "target": {"name": name, "arguments": args}}) for text, name, args in calls)
    (directory / "train.jsonl").write_text("\n".join(lines))
    treewright.init(directory / "train.jsonl", directory / "project")
    return directory / "project" / "config.yaml"


@pytest.fixture(scope="session")
def date_model(date_config, _private_home):
    """It has no dev set, and therefore no calibration."""
    import treewright

    return treewright.train(date_config, ["corpus.holdout=0", "train.epochs=25", "train.device=cpu"]).model
