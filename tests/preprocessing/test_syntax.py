import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treewright.preprocessing.config import ExampleConfig
from treewright.preprocessing.corpora.built_in import CORPORA
from treewright.preprocessing.example_builder import SentenceReader
from treewright.preprocessing.syntax import stanza_parser
from treewright.preprocessing.syntax.noise import corrupt_parse
from treewright.preprocessing.syntax.parses import Parse
from treewright.preprocessing.syntax.treebank_files import ParseFileError, ParseFileIndex, read_brackets, read_conllu
from treewright.utils.errors import ExampleError

DEMO = CORPORA["demo"].bundled
WORDS = ("dogs", "chase", "cats")
ARCS = Parse((1, -1, 1), ("nsubj", "root", "obj"))
TREE = Parse((5, 7, 9, -1, 3, 4, 3, 6, 6, 8), ("S", "NP", "NNS", "VP", "VBP", "NP", "NNS"))
CONLLU = (
    "1\tdogs\tdog\tNOUN\tNNS\t_\t2\tnsubj\t_\t_\n"
    "2\tchase\tchase\tVERB\tVBP\t_\t0\troot\t_\t_\n"
    "3\tcats\tcat\tNOUN\tNNS\t_\t2\tobj\t_\t_\n"
)
BRACKETS = "(ROOT (S (NP (NNS dogs)) (VP (VBP chase) (NP (NNS cats)))))"


def write_parse_file(tmp_path, text, name="parses"):
    (tmp_path / name).write_bytes(text.encode())
    return str(tmp_path / name)


def make_reader(kind, cache=False, **syntax):
    return SentenceReader(ExampleConfig(language={"name": "lambda"}, graph={"kind": kind}, syntax=syntax), cache)


@pytest.mark.parametrize(
    "text",
    [
        CONLLU,
        CONLLU.rstrip(),
        "\ufeff# text = dogs chase cats\r\n" + CONLLU.replace("\n", "\r\n") + "\r\n\r\n",
        CONLLU.replace("\t", "  "),
        "1-2\tdogschase\t_\t_\t_\t_\t_\t_\t_\t_\n" + CONLLU + "3.1\tx\t_\t_\t_\t_\t_\t_\t2:obj\t_\n",
        "1\tDogs\tdog\tNNS\tO\t2\tnsubj\n2\tchase\tchase\tVBP\tO\t0\troot\n3\tcats\tcat\tNNS\tO\t2\tobj\n",
    ],
)
def test_parse_files_accept_dependency_format_variants(tmp_path, text):
    assert ParseFileIndex("dependency", [write_parse_file(tmp_path, text)]).find(WORDS) == ARCS


@pytest.mark.parametrize(
    "text",
    [
        BRACKETS,
        BRACKETS.replace("ROOT", ""),
        BRACKETS.replace("ROOT ", ""),
        BRACKETS[6:-1],
        "\ufeff" + BRACKETS.replace(" (", "\r\n   (") + "\r\n",
        BRACKETS.replace("(VP", "(NP (-NONE- *T*-1)) (VP"),
        (
            "Document: ID=q.txt (1 sentences, 3 tokens)\n\nSentence #1 (3 tokens):\n(dogs chase cats\n\nTokens:\n"
            f"[Text=dogs PartOfSpeech=NNS]\n\nConstituency parse: \n{BRACKETS}\n\n"
            "Dependency Parse (enhanced plus plus dependencies):\nroot(ROOT-0, chase-2)\n"
        ),
    ],
)
def test_parse_files_accept_bracket_format_variants(tmp_path, text):
    assert ParseFileIndex("constituency", [write_parse_file(tmp_path, text)]).find(WORDS) == TREE


def test_parse_files_unescape_treebank_tokens(tmp_path):
    text = "(ROOT (NP (-LRB- -LRB-) (`` ``) (CD 1\\/2) (NNP new\xa0york) (-RRB- -RRB-)))"
    assert ParseFileIndex("constituency", [write_parse_file(tmp_path, text)]).find(("(", '"', "1/2", "new york", ")"))


def test_parse_files_allow_unattached_word(tmp_path):
    parses = ParseFileIndex("dependency", [write_parse_file(tmp_path, CONLLU + "4\t?\t?\t.\tO\t_\t_\n")])
    assert parses.find((*WORDS, "?")).parents == (*ARCS.parents, -1)


def test_parse_files_prefer_later_file(tmp_path):
    paths = [write_parse_file(tmp_path, CONLLU), write_parse_file(tmp_path, CONLLU.replace("obj", "nmod"), "corrected")]
    assert ParseFileIndex("dependency", paths).find(WORDS).labels == ("nsubj", "root", "nmod")


@pytest.mark.parametrize(
    ("layer", "text", "message"),
    [
        ("dependency", CONLLU.replace("\t2\tobj", "\t9\tobj"), ":3: head 9 is past"),
        ("dependency", CONLLU.replace("\t0\t", "\t1\t"), ":2: head 1 closes a cycle"),
        ("dependency", CONLLU.replace("\t0\t", "\tx\t"), ":2: not a word"),
        ("dependency", CONLLU.replace("\t2\t", "\t_\t"), ":1: no word of this sentence has a head"),
        ("dependency", CONLLU.replace("3\tcats", "4\tcats"), ":3: word 4 is out of order"),
        ("dependency", "", "holds no dependency parse"),
        ("constituency", f"\n{BRACKETS[:-1]}\n{BRACKETS}", ":2: the tree that starts here is never closed"),
        ("constituency", BRACKETS + ")", ":1: .* outside any tree"),
        ("constituency", CONLLU, "holds no constituency parse"),
    ],
)
def test_parse_files_report_line_of_invalid_input(tmp_path, layer, text, message):
    with pytest.raises(ParseFileError, match=message):
        ParseFileIndex(layer, [write_parse_file(tmp_path, text)])


def assert_is_tree(parse):
    for node in range(len(parse.parents)):
        for _ in parse.parents:
            node = parse.parents[node] if node >= 0 else node
        assert node == -1


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.data(), st.sampled_from([(read_conllu, CONLLU), (read_brackets, BRACKETS)]))
def test_parse_readers_return_trees_or_error_for_mutated_file(data, case):
    read, text = case
    for _ in range(data.draw(st.integers(1, 4))):
        index = data.draw(st.integers(0, len(text)))
        fragment = data.draw(st.sampled_from(["", "(", ")", "()", "\t", "\n", " ", "0", "3", "-", "²", "#", "(ROOT "]))
        text = text[:index] + fragment + text[index + data.draw(st.integers(0, 3)) :]
    try:
        parses = list(read(io.StringIO(text), "file"))
    except ParseFileError:
        return
    for words, parse in parses:
        assert len(parse.parents) == len(words) + (len(parse.labels) if read is read_brackets else 0)
        assert_is_tree(parse)


def test_read_brackets_handles_deep_nesting_without_recursion():
    ((_, parse),) = read_brackets(["(X " * 50_000 + "word" + ")" * 50_000], "file")
    assert len(parse.labels) == 50_000


@pytest.mark.parametrize(
    ("layer", "read", "file"), [("dependency", read_conllu, "conllu"), ("constituency", read_brackets, "mrg")]
)
def test_noise_matches_rate_and_preserves_tree_structure(layer, read, file):
    labels, arcs = [], []
    for words, parse in read((DEMO / f"parses.{file}").read_text().splitlines(), "demo"):
        noisy = corrupt_parse(parse, layer, words, 0.3, seed=1)
        assert noisy == corrupt_parse(parse, layer, words, 0.3, seed=1)
        assert_is_tree(noisy)
        if layer == "constituency":
            assert set(noisy.parents) >= set(range(len(words), len(noisy.parents))), "a phrase covers no word"
        labels += [old != new for old, new in zip(parse.labels, noisy.labels, strict=True)]
        arcs += [old != new for old, new in zip(parse.parents, noisy.parents, strict=True) if old >= 0]
    assert sum(labels) / len(labels) == pytest.approx(0.3, abs=0.03)
    # Of a constituency tree's arcs, those above a word or an only child cannot move.
    assert sum(arcs) / len(arcs) == pytest.approx(0.3 if layer == "dependency" else 0.15, abs=0.04)


def test_noise_depends_on_seed_and_not_on_batch(tmp_path):
    texts = [line.split("\t")[0] for line in (DEMO / "dev.tsv").read_text().splitlines()]
    noisy, reseeded = (
        make_reader("dependency", conllu=str(DEMO / "parses.conllu"), noise=0.5, noise_seed=s) for s in (0, 1)
    )
    assert noisy.read(texts) == [noisy.read([text])[0] for text in texts] != reseeded.read(texts)


def test_reader_rejects_unlisted_sentence_if_stanza_is_disabled(tmp_path):
    files_only = make_reader("dependency", conllu=write_parse_file(tmp_path, CONLLU), stanza=False)
    listed, unlisted = files_only.read(["dogs chase cats", "cats sleep"])
    assert listed.graph.labels == ("nsubj", "obj")
    assert "syntax.conllu" in str(unlisted)
    assert files_only.syntax is None


def test_parse_source_rejects_a_missing_file(tmp_path):
    with pytest.raises(ParseFileError, match=r"syntax\.conllu: .*gone does not exist"):
        make_reader("dependency", conllu=str(tmp_path / "gone"))
    with pytest.raises(ParseFileError, match="gone"):
        make_reader("dependency", conllu=str(tmp_path / "gone"), stanza=False)


def test_stanza_preserves_tokenization_and_parse_files_override_it(stanza_dir, tmp_path):
    texts = ["dogs chase cats", "i'd like ( cheap ) flights", "(", "which state border s0", ""]
    both = make_reader("both", conllu=write_parse_file(tmp_path, CONLLU.replace("obj", "corrected")))
    *sentences, empty = both.read(texts)
    assert isinstance(empty, ExampleError)
    assert "corrected" in sentences[0].graph.labels
    assert [list(sentence.words) for sentence in sentences] == [text.split() for text in texts[:-1]]
    assert {"det", "NP"} <= set(sentences[3].graph.labels)
    assert sentences == [both.read([text])[0] for text in texts[:-1]]


def test_parse_cache_parses_each_sentence_once(stanza_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("TREEWRIGHT_HOME", str(tmp_path))
    first = make_reader("both", cache=True)
    sentences = first.read(["list the river", "list the river"])
    assert first.parses.parsed == 1
    monkeypatch.setattr(stanza_parser, "_pipeline", lambda *_: pytest.fail("stanza was asked again"))
    assert make_reader("both", cache=True).read(["list the river"]) == sentences[:1]
    for kind in ("dependency", "constituency"):
        assert make_reader(kind, cache=True, noise=0.5).read(["list the river"])[0].graph.labels


def test_parse_with_stanza_isolates_failed_sentence(stanza_dir):
    fingerprint = make_reader("both").syntax
    layers = ("dependency", "constituency")
    good, bad = stanza_parser.parse_with_stanza([WORDS, ("a", "")], "en", layers, fingerprint)
    assert len(good["dependency"].parents) == 3
    assert isinstance(bad, ExampleError)


@pytest.mark.parametrize("heading", ["", "Constituency parse: \n"])
def test_read_brackets_takes_only_the_constituency_parse_of_corenlp_output(heading):
    sentence = (
        f"Sentence #1 (3 tokens, sentiment: Neutral):\n(ROOT of\n(all) evil\n\n{heading}{BRACKETS}\n\n"
        "Binary Constituency parse: \n(ROOT\n  (S (NNS dogs)\n    (@S (VBP chase) (NNS cats))))\n\n"
        "Sentiment-annotated binary tree:\n(ROOT|sentiment=2|prob=0.6 (NNS|sentiment=2 dogs)\n  (@S chase cats))\n\n"
        "Extracted the following NER entity mentions:\n(555) 0100\tNUMBER\n\n"
    )
    text = 2 * sentence + 'Coreference set:\n\t(2,1,[1,2]) -> (1,2,[1,3]), that is: "dogs" -> "dogs"\n'
    assert list(read_brackets(io.StringIO(text), "a.out")) == 2 * [(WORDS, TREE)]
