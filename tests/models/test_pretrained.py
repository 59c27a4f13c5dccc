"""Pretrained encoder inputs to the LSTM and graph encoders, and column match features."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import treewright
from treewright.models.config import ModelConfig
from treewright.models.evaluation import score_split
from treewright.models.modules import pretrained as pretrained_module
from treewright.models.modules.huggingface import SUPPORTED_ARCHITECTURES, fetch_pretrained
from treewright.models.modules.pretrained import PretrainedWordEncoder
from treewright.models.modules.word_features import find_column_matches
from treewright.models.parser import Parser
from treewright.models.serialization.model_card import CARD_FILE, VOCABULARY_FILE, WEIGHTS_FILE, ModelError
from treewright.models.sources import SourceTokens
from treewright.models.training import trainer as training_module
from treewright.orchestration.run_directory import compute_code_digests
from treewright.studies.fingerprints import hash_recipe
from treewright.utils.errors import TreewrightError


def load_reader(directory):
    pretrained, weights = fetch_pretrained(directory)
    reader = PretrainedWordEncoder(pretrained, 5).eval()
    reader.transformer.load_state_dict(weights)
    return reader


def make_phrase(text, first=0):
    return [(word, row) for row, word in enumerate(text.split(), first)]


@pytest.mark.parametrize("kind", SUPPORTED_ARCHITECTURES)
@torch.no_grad()
def test_reader_averages_subword_states_independently_of_batch(make_transformer, kind):
    from transformers import AutoModel

    reader, reference_model = load_reader(make_transformer(kind)), AutoModel.from_pretrained(make_transformer(kind))
    ids = [0, *reader.pieces("ab"), *reader.pieces("c"), 2, *reader.pieces("de"), 2]
    states = reference_model(input_ids=torch.tensor([ids])).last_hidden_state[0]
    expected = reader.projection(torch.stack([states[1:3].mean(0), states[3], states[5:7].mean(0)]))
    others = [[make_phrase("longer " * length, 4)] for length in (1, 9, 9, 9, 9, 30)]  # the last needs several windows
    vectors = reader([*others[:2], [make_phrase("ab c"), make_phrase("de", 2)], *others[2:]], 34)
    torch.testing.assert_close(vectors[:3], expected, atol=1e-5, rtol=1e-4)
    assert not vectors[3].any()
    assert vectors[4:].any(1).all()


def test_reader_checkpointing_saves_memory_with_equal_gradients(make_transformer, monkeypatch):
    reader = load_reader(make_transformer())
    reader.transformer.training = True  # its layers stay without dropout

    def run():
        saved = []
        reader.zero_grad()
        with torch.autograd.graph.saved_tensors_hooks(
            lambda tensor: saved.append(tensor.numel()) or tensor, lambda x: x
        ):
            vectors = reader([[make_phrase(f"ab c d{row}", 3 * row)] for row in range(9)], 27)
        vectors.square().sum().backward()
        return sum(saved), [tensor.grad for tensor in reader.parameters()]

    baseline_size, expected = run()
    monkeypatch.setattr(pretrained_module, "MAX_STORED_ACTIVATION_TOKENS", 20)
    checkpointed_size, gradients = run()
    assert checkpointed_size < baseline_size / 3
    torch.testing.assert_close(gradients, expected, atol=1e-4, rtol=1e-3)


def test_reader_treats_special_token_in_sentence_as_text(make_transformer):
    assert 2 not in load_reader(make_transformer()).pieces("[SEP]")


@pytest.mark.parametrize(
    ("language", "model"),
    [
        ("lambda", {"encoder": "graph", "decoder": "tree", "graph": {"kind": "words"}}),
        ("python", {}),
        ("sql", {"column_matches": True}),
    ],
    ids=str,
)
def test_saved_model_loads_without_pretrained_source(make_transformer, make_training, tmp_path, language, model):
    source = shutil.copytree(make_transformer(), tmp_path / "encoder")
    training, split = make_training(language, pretrained=str(source), **model)
    training.run(tmp_path / "model")
    shutil.rmtree(source)
    parser = Parser.load(tmp_path / "model")
    assert score_split(parser, split).scores["exact_match"] == 1
    table = split.sentences()[0].table
    parses = parser.parse(["\u200d", "北京 \x00 [SEP]", "word " * 500], [table] * 3)
    assert all(parse.output or parse.error for parse in parses)


@pytest.mark.parametrize("rate", [0, 1e-3])
def test_encoder_initializes_from_pretrained_weights_and_uses_pretrained_rate(make_transformer, make_training, rate):
    schedule = {"pretrained_rate": rate, "epochs": 1, "warmup": 0.5}  # the single step uses the peak learning rate
    training, _ = make_training(pretrained=make_transformer(), train=schedule)
    decoder_weights = training.network.decoder.recurrent.detach().clone()
    training.train_epoch(1)
    start, (transformer,) = load_file(Path(make_transformer(), "model.safetensors")), training.network.transformers()
    max_changes = {name: float((weight - start[name]).abs().max()) for name, weight in transformer.state_dict().items()}
    assert max_changes["embeddings.word_embeddings.weight"] == 0
    assert max(max_changes.values()) == pytest.approx(rate, rel=0.01)  # Adam's first update equals its learning rate
    assert float((training.network.decoder.recurrent.detach() - decoder_weights).abs().max()) == pytest.approx(
        0.03, rel=0.01
    )


@pytest.mark.parametrize(("room", "reads"), [(1 << 20, [1, 1, 1, 2, 3]), (0, [1, 2, 3, 4, 5])])
def test_encoder_is_frozen_and_cached_until_final_epochs(make_transformer, make_training, monkeypatch, room, reads):
    monkeypatch.setattr(pretrained_module, "MAX_CACHE_BYTES", room)
    training, _ = make_training(pretrained=make_transformer(), train={"epochs": 5, "pretrained_epochs": 2})
    (transformer,), texts = training.network.transformers(), []
    transformer.register_forward_hook(lambda _, __, output: texts.extend(output.last_hidden_state))
    start = {name: weight.clone() for name, weight in transformer.state_dict().items()}
    for epoch in range(1, 6):
        training.train_epoch(epoch)
        assert len(texts) == 10 * reads[epoch - 1]
        assert all(weight.equal(start[name]) for name, weight in transformer.state_dict().items()) == (epoch <= 3)


def test_ensemble_members_share_vector_cache(make_transformer, make_training):
    training, _ = make_training(pretrained=make_transformer(), members=2, train={"pretrained_epochs": 1})
    training.train_epoch(1)
    first, second = training.network.get_pretrained_encoders()
    assert first.kept is second.kept and len(first.kept) == 10


@torch.no_grad()
def test_cached_vectors_match_inference_vectors(make_transformer):
    reader, texts = (
        load_reader(make_transformer()),
        [[make_phrase("ab c")], [make_phrase("longer " * 30, 2)], [make_phrase("ab c", 32)]],
    )
    expected = reader(texts, 34)
    reader.train().kept = reader.precompute_vectors(texts[:1])
    torch.testing.assert_close(reader(texts, 34), expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("tuned", [None, 1, 3])
def test_resumed_fine_tuning_reproduces_weights(make_transformer, make_training, tmp_path, monkeypatch, tuned):
    monkeypatch.setattr(training_module, "SECONDS_BETWEEN_CHECKPOINTS", 0)

    def run(name, on_epoch=None):
        schedule = {"epochs": 4, "pretrained_rate": 0.01, "pretrained_epochs": tuned}
        training, _ = make_training(pretrained=make_transformer(), reconstructor=True, train=schedule)
        training.run(tmp_path / name, tmp_path / f"{name}-checkpoints", on_epoch)
        return (tmp_path / name / WEIGHTS_FILE).read_bytes()

    def interrupt(report):
        if report.epoch == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run("broken", interrupt)
    epochs = []
    assert run("broken", lambda report: epochs.append(report.epoch)) == run("whole")
    assert epochs == [3, 4]


def edit_json(file, change):
    content = json.loads(file.read_text())
    change(content)
    file.write_text(json.dumps(content))


def delete_weight(directory):
    weights = load_file(directory / "model.safetensors")
    del weights["encoder.layer.0.output.dense.weight"]
    save_file(weights, directory / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (
            lambda directory: edit_json(directory / "config.json", lambda content: content.update(model_type="gpt2")),
            "is 'gpt2'",
        ),
        (lambda directory: [file.unlink() for file in directory.glob("tokenizer*")], "tokeniser"),
        (lambda directory: (directory / "model.safetensors").write_bytes(b"cut"), "cannot load"),
        (lambda directory: (directory / "config.json").unlink(), "cannot load"),
        (delete_weight, "no weights for encoder.layer.0.output.dense.weight"),
    ],
)
def test_fetch_pretrained_rejects_incomplete_directory(make_transformer, tmp_path, damage, cause):
    damage(directory := shutil.copytree(make_transformer(), tmp_path / "encoder"))
    with pytest.raises(TreewrightError, match=f"model.pretrained: .*{cause}"):
        fetch_pretrained(str(directory))


def test_load_ignores_code_references_in_encoder_settings(make_transformer, make_training, tmp_path):
    make_training(pretrained=make_transformer(), train={"epochs": 1})[0].run(tmp_path)
    (tmp_path / "theirs.py").write_text("raise SystemExit('the code was run')")
    code_settings = {"auto_map": {"AutoModel": "theirs.Model"}, "_name_or_path": str(tmp_path)}
    code_settings |= {"attn_implementation": "flash_attention_2", "_attn_implementation_internal": "flash_attention_2"}
    code_settings |= {"attribute_map": {"alias": "_attn_implementation_internal"}, "alias": "eager"}
    edit_json(tmp_path / VOCABULARY_FILE, lambda content: content["pretrained"]["settings"].update(code_settings))
    checksum = hashlib.sha256((tmp_path / VOCABULARY_FILE).read_bytes()).hexdigest()
    edit_json(tmp_path / CARD_FILE, lambda card: card["checksums"].update({VOCABULARY_FILE: checksum}))
    (transformer,) = Parser.load(tmp_path).network.transformers()
    assert (type(transformer).__name__, transformer.config._attn_implementation) == ("BertModel", "sdpa")


@pytest.mark.parametrize("damage", [{"model_type": "timm_wrapper"}, {"hidden_act": "none"}, {"hidden_size": "8"}])
def test_load_rejects_corrupt_encoder_settings(tmp_path, damage):
    directory = shutil.copytree(Path(__file__).parent / "fixtures/model-format-2/tranx", tmp_path / "model")
    edit_json(directory / VOCABULARY_FILE, lambda content: content["pretrained"]["settings"].update(damage))
    with pytest.raises(ModelError, match="damaged"):
        Parser.load(directory)


def test_reader_applies_legacy_settings_and_ignores_output_settings(make_transformer, tmp_path):
    def use_legacy_settings(settings):
        del settings["rope_parameters"]
        settings.update(global_rope_theta=123.0, return_dict=False)

    directory = shutil.copytree(make_transformer("modernbert"), tmp_path / "encoder")
    edit_json(directory / "config.json", use_legacy_settings)
    reader = load_reader(str(directory))
    assert reader.transformer.config.rope_parameters["full_attention"]["rope_theta"] == 123
    assert reader([[make_phrase("ab c")]], 2).shape == (2, 5)


def test_reader_maps_lone_surrogate_to_unknown_token(make_transformer):
    assert load_reader(make_transformer()).pieces("\ud800") == [3]


def test_pretrained_path_is_relative_to_config_and_hashed_by_content(make_transformer, tmp_path):
    directory = shutil.copytree(make_transformer(), tmp_path / "encoder")
    (file := tmp_path / "config.yaml").write_text("extends: demo/tranx\nmodel: {pretrained: encoder}")
    config = treewright.load_config(file)
    assert config.model.pretrained == str(directory)
    assert treewright.load_config(file, ["model.pretrained=maker/name"]).model.pretrained == "maker/name"
    before = compute_code_digests([config.recipe]), hash_recipe(config)
    delete_weight(directory)
    assert before[0] != compute_code_digests([config.recipe])
    assert before[1] != hash_recipe(config)


def test_model_config_rejects_pretrained_with_plugin_encoder():
    with pytest.raises(ValueError, match="lstm and graph"):
        ModelConfig(encoder="mine.py:Mine", pretrained="maker/name")


def test_column_matches_flags_full_and_partial_matches():
    words = "which Players have a home city near home 2010".split()  # noqa: SIM905
    columns = [["player"], ["home", "city"], ["city", "size"], ["2011"]]
    assert find_column_matches(SourceTokens(words, columns)) == (
        [0, 2, 0, 0, 2, 2, 0, 1, 0],
        [[2], [2, 2], [1, 0], [0]],
    )
