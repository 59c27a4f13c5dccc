import math
import shutil

import pytest

import treewright
from treewright.models.config import Recipe
from treewright.models.evaluation import score_pairs, score_split
from treewright.models.parser import Parser
from treewright.models.training.trainer import Trainer
from treewright.pipeline.shard_spec import ShardSpec
from treewright.preprocessing.corpora.splits import read_split
from treewright.preprocessing.example_builder import build_split
from treewright.preprocessing.sentences import Pair
from treewright.preprocessing.shards import Reject
from treewright.utils.errors import TreewrightError

LEXICON = """\
phrase,value,type
Ohio,ohio:s,state
Ohio,ohio:r,river
Utah,utah:s,state
Iowa,iowa:s,state
New Mexico,new_mexico:s,state
Snake,snake:r,river
Pecos,pecos:r,river
{number} miles,{number}:mi,length
{quoted},{quoted}:n,name
"""
PAIRS = [
    *(Pair(f"what borders {name}", f"( next_to {name.lower()}:s )") for name in ("Utah", "Iowa")),
    *(Pair(f"how long is the {name}", f"( length {name.lower()}:r )") for name in ("Snake", "Pecos")),
    *(Pair(f"river over {miles} miles", f"( longer {miles}:mi )") for miles in (10, 200)),
    Pair("from Utah to Iowa", "( route utah:s iowa:s )"),
    Pair("from Iowa to Utah", "( route iowa:s utah:s )"),
    Pair('town called "troy"', "( named troy:n )"),
]


@pytest.fixture(scope="module", params=["asdl", "asdl without copying", "tree"])
def trained(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("raw")
    (directory / "names.csv").write_text(LEXICON)
    graph = request.param == "tree"
    sizes = {"word_size": 24, "encoder_size": 32, "action_size": 24, "decoder_size": 48, "hops": 1}
    recipe = Recipe(
        examples={
            "language": {"name": "lambda"},
            "text": {"lexicon": str(directory / "names.csv"), "stem": "english"},
            "graph": {"kind": "words"} if graph else None,
        },
        model=sizes
        | {"encoder": "graph" if graph else "lstm", "decoder": request.param.split()[0]}
        | {"copying": "without" not in request.param}
        | {"dropout": 0, "word_dropout": 0, "min_word_count": 1},
        train={"epochs": 60, "batch_size": 10, "learning_rate": 0.03, "device": "cpu"},
        beam={"max_actions": 30},
    )
    Trainer(recipe, build_split(PAIRS, recipe.examples), None).run(directory / "model")
    # The same text as a river and as a state: the shard's placeholders leak the target.
    dev = build_split([Pair("what borders Ohio", f"( next_to ohio:{kind} )") for kind in "sr"], recipe.examples)
    (directory / "names.csv").unlink()
    return shutil.move(directory / "model", directory / "moved"), dev


@pytest.fixture(scope="module")
def parser(trained):
    return Parser.load(trained[0])


def test_moved_model_resolves_unseen_lexicon_values(parser):
    expected = {
        "What borders New Mexico?": "( next_to new_mexico:s )",
        "What borders Ohio?": "( next_to ohio:s )",
        "How long is the Ohio?": "( length ohio:r )",
        "Rivers over 1,500 miles": "( longer 1500:mi )",
        "From New Mexico to Ohio.": "( route new_mexico:s ohio:s )",
        'Towns called "Rome"': "( named Rome:n )",
    }
    parses = parser.parse(list(expected))
    assert {parse.text: parse.output for parse in parses} == expected
    assert [parser.parse([text])[0].score for text in expected] == pytest.approx([p.score for p in parses], abs=1e-4)


@pytest.mark.parametrize("name", ["Narnia", "state0"])
def test_parser_gives_no_program_for_unlisted_name(parser, name):
    for parse in parser.parse([f"what borders {name}", f"from {name} to Utah"]):
        assert parse.output is None
        assert repr(name) in parse.error


def test_parser_merges_k_best_across_readings(parser):
    (parse,) = parser.parse(["borders Ohio"], k=20)
    scores = [candidate.score for candidate in parse.candidates]
    assert len({candidate.output for candidate in parse.candidates}) == len(scores) > 1
    assert scores == sorted(scores, reverse=True)
    assert sum(map(math.exp, scores)) <= 1.001
    assert parser.parse(["borders Ohio"])[0].output == parse.output
    (explained,) = parser.parse(["how long is the Ohio Utah"], k=5, with_attention=True)
    assert {len(row) for candidate in explained.candidates for row in candidate.attention} == {
        len(explained.sentence.words)
    }


def test_parser_isolates_failed_raw_text(parser):
    texts = ["What borders Narnia?", "", 'town called "a ) ( b"', "what borders Utah", "Ohio " * 500]
    unknown, empty, broken, good, long = parser.parse(texts)
    assert "'Narnia'" in unknown.error
    assert unknown.abstained == parser.card.recipe.model.copying
    assert "empty" in empty.error
    assert broken.output is None or "a ) ( b" not in broken.output
    assert good.output == "( next_to utah:s )"
    assert long.output or long.error


def test_score_does_not_use_gold_program_for_lexicon_lookup(parser, trained):
    assert [sentence.words[-1] for sentence in trained[1].sentences()] == ["state0", "river0"]
    records = score_split(parser, trained[1], show_progress=False).records
    assert [record["output"] for record in records] == ["( next_to ohio:s )"] * 2


def test_score_pairs_counts_unreadable_rows_as_wrong(parser):
    rows = [PAIRS[0], Pair(" ", "( next_to utah:s )"), Pair("what borders Utah", "( next_to")]
    scores = score_pairs(parser, [*rows, Reject(3, "", 4, "text", "", "", "no program")]).scores
    assert (scores["examples"], scores["exact_match"], scores["failed"]) == (4, 0.25, 0.75)


def test_evaluate_needs_no_lexicon_file(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("TREEWRIGHT_HOME", str(tmp_path))
    (tmp_path / "pairs.tsv").write_text("What borders Ohio?\t( next_to ohio:s )\nWhat borders Iowa?\t( length 1 )\n")
    assert treewright.evaluate(trained[0], tmp_path / "pairs.tsv").scores["exact_match"] == 0.5


def test_shard_key_depends_on_lexicon_content(tmp_path):
    def get_shard_key(name, content):
        (tmp_path / name).write_text(content)
        examples = {"language": {"name": "lambda"}, "text": {"lexicon": str(tmp_path / name)}}
        return ShardSpec.from_config(Recipe(examples=examples).examples).key

    assert (
        get_shard_key("a.csv", LEXICON)
        == get_shard_key("b.csv", LEXICON)
        != get_shard_key("a.csv", LEXICON + "Red,red:r,river\n")
    )
    with pytest.raises(TreewrightError, match=r"a\.csv:11"):
        get_shard_key("a.csv", LEXICON + "Red,,river\n")


def test_parser_skips_lexicon_for_prepared_text(data_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("TREEWRIGHT_HOME", str(tmp_path))
    keys = ["train.epochs=2", "text.stem=english", "text.built_in_lexicon=geo", "model.decoder_size=32", "beam.width=1"]
    recipe = treewright.load_config("geo/tranx", keys).recipe
    split = build_split(list(read_split(recipe.corpus, "train"))[:300], recipe.examples)
    Trainer(recipe, split, None).run(tmp_path / "model")
    parser, sentences = (
        Parser.load(tmp_path / "model"),
        [sentence for sentence in split.sentences() if "s0" in sentence.words],
    )
    assert parser.parse([sentence.text for sentence in sentences]) == parser.parse_sentences(sentences)
    assert treewright.evaluate(tmp_path / "model", split="train", raw=True).scores["examples"] == 600
