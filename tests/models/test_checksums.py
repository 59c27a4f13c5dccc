import pytest

from treewright.models.parser import Parser
from treewright.models.serialization.model_card import (
    GRAMMAR_FILE,
    TRAINING_HASHES_FILE,
    VOCABULARY_FILE,
    WEIGHTS_FILE,
    ModelError,
)


def test_load_rejects_each_corrupt_or_missing_file(make_training, tmp_path):
    training, _ = make_training(train={"epochs": 1})
    training.run(tmp_path)
    for name in (WEIGHTS_FILE, VOCABULARY_FILE, GRAMMAR_FILE, TRAINING_HASHES_FILE):
        file = tmp_path / name
        content = file.read_bytes()
        # The corrupted file is still valid for its format.
        file.write_bytes(content[:-8] + bytes(8) if name in (WEIGHTS_FILE, TRAINING_HASHES_FILE) else content + b"\n")
        with pytest.raises(ModelError, match=f"{name}: .*SHA-256"):
            Parser.load(tmp_path)
        file.unlink()
        with pytest.raises(ModelError, match=f"{name}: .*No such file"):
            Parser.load(tmp_path)
        file.write_bytes(content)
    assert Parser.load(tmp_path).parse(["year of emma"])
