"""The built-in corpora: their file locations, download and readers."""

import os
import shutil
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from treewright.preprocessing.config import SplitName
from treewright.preprocessing.sentences import Pair
from treewright.preprocessing.shards import Reject
from treewright.utils.downloads import download_file
from treewright.utils.errors import TreewrightError
from treewright.utils.paths import get_home_directory
from treewright.utils.storage import Location

HOST = "https://raw.githubusercontent.com"

CorpusReader = Callable[[list[Path], SplitName], Iterator[Pair | Reject]]


class CorpusError(TreewrightError):
    """A corpus or one of its splits is unknown, missing or empty."""


def read_lines(file: Path) -> list[str]:
    try:
        return file.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise CorpusError(f"{file}: cannot read it ({error}); restore the corpus's own file") from None


def _read_tab_separated(files: list[Path], split: SplitName) -> Iterator[Pair | Reject]:
    """These files have no header and no quoting: each line is a sentence, a tab and a program."""
    (file,) = files
    for line_number, line in enumerate(read_lines(file), 1):
        text, tab, target = line.partition("\t")
        if tab:
            yield Pair(text, target, str(file), line_number)
        elif line.strip():
            yield Reject(0, str(file), line_number, text, "", text, "no tab between the sentence and its program")


def _make_lazy_reader(name: str) -> CorpusReader:
    def read(files: list[Path], split: SplitName) -> Iterator[Pair | Reject]:
        yield from getattr(import_module(f"{__package__}.{name}"), f"read_{name}")(files[0].parent, split)

    return read


@dataclass(frozen=True)
class Corpus:
    splits: tuple[SplitName, ...]
    files: tuple[str, ...]  # file names of one split; `{}` is the split name
    read: CorpusReader = _read_tab_separated
    sources: dict[str, tuple[str, str]] = field(default_factory=dict)  # file: (its path under HOST, SHA-256)
    archive: str | None = None  # the only source, if it is an archive with the files under `data/`
    bundled: Path | None = None  # the directory of a corpus that ships with the package, with its parses
    raw_sources: dict[str, tuple[str, str]] = field(default_factory=dict)  # as `sources`: raw questions, lexicons


def _make_raw_sources(*sources: tuple[str, str]) -> dict[str, tuple[str, str]]:
    return {f"raw/{url_path.rpartition('/')[2]}": (url_path, checksum) for url_path, checksum in sources}


_GRAPH4NLP = "graph4ai/graph4nlp/c5b6513d72443837016b804ff3aad941fd29db92"
_GEO = f"{_GRAPH4NLP}/graph4nlp/pytorch/test/generation/tree_decoder/data/geo880"
_JOBS = f"{_GRAPH4NLP}/examples/pytorch/semantic_parsing/graph2seq/jobs/raw"
_ATIS = "thu-spmi/seq2seq-JAE/debbc213194af5b9e9d4c409d07d5326b6bc4ad8/data/atis"
_GEO_RAW = "lukovnikov/parseq/65a4a2444d78779c3255e70a7897f77e73cdcdda/datasets/overnight/hidden/geo"
_GEOBASE = "jkkummerfeld/text2sql-data/5050bad2309a93636ea4788d3660c9202bf11e0e/data/original"
_ATIS_RAW = "dadashkarimi/seq2sql/7d6c8f6c417291989c55485cedd677190b214c42/data/atis"
_UNIMER = "JasperGuo/Unimer/b61e8ed68fdbd934c195fa968445540bfa897f2f/data"
_JOBS_LEXICON = "asaparov/parser/28058ac13e825dba0646d6ac2e57f108880ea48c/jobs"
_DJANGO = "odashi/ase15-django-dataset/c37fa281ced0de16aa7868415522905f8380686e/django"
_WIKISQL = "salesforce/WikiSQL/7857cfd8aefcc9823245c370f9e39ecd55745ea6"
_CONALA_TRAIN = "zorazrw/multilingual-conala/b48112fe492432507d72004aafb6f0c399308333/dataset/train"
_CONALA_TEST = "shilliscmu/TranxConalaBaseline/5520285387d946e826f4cc5a4a0a1bf7361355e5"

CORPORA = {
    "demo": Corpus(("train", "dev", "test"), ("{}.tsv",), bundled=Path(__file__).resolve().with_name("demo")),
    "jobs": Corpus(
        ("train", "test"),
        ("{}.txt",),
        sources={
            "train.txt": (f"{_JOBS}/train.txt", "8b20b1671ceae4048828d21f8ad843a8fe5e9d6c3a0c08c4b290b4c8703144ed"),
            "test.txt": (f"{_JOBS}/test.txt", "dadd9dd1146ec793740ea4ac23ef58d090bf7368b16253e47d2207b0fbd25c1b"),
        },
        raw_sources=_make_raw_sources(
            (f"{_UNIMER}/job/job_prolog_train.tsv", "7a811314aa60e1bd1ecf13e1d4bfa59ca0a15356b13e43730ea5f1e4afbaee70"),
            (f"{_UNIMER}/job/job_prolog_test.tsv", "044746e5c32cf434b373c5694463e7535c9fa2af7aa58054adaf342954e22130"),
            (
                f"{_JOBS_LEXICON}/jobqueries640_lexicon",
                "98dbe2b217678e20911d3e2ada20ed2fe96c6ee5197ef7f9fd746f05cbabf667",
            ),
        ),
    ),
    "geo": Corpus(
        ("train", "test"),
        ("{}.txt",),
        sources={
            "train.txt": (f"{_GEO}/train.txt", "6399e3303629b6d484c15dd401a72c505477fa76f7b2f0d892927b74b9d95648"),
            "test.txt": (f"{_GEO}/test.txt", "3899322c32bffabea7124ab2a57984122c371c7226f818d14882263799e1bdf0"),
        },
        raw_sources=_make_raw_sources(
            (
                f"{_GEO_RAW}/geosents600-typed.ccg.dev",
                "479443111fd67983725bbdcfd4b959b52d78ba758620bb8c9e4d341b0b0aa2d3",
            ),
            (
                f"{_GEO_RAW}/geosents280-typed.ccg.test",
                "4f1b798402e0314926305503a353635cbc93accdca0c1dae11ce1b362376239b",
            ),
            (f"{_GEOBASE}/geography-db.txt", "7ae78ca2c2d3ca933b66ebf3d0aa3bf49cdbb44534e5c013886e9eec65083d90"),
        ),
    ),
    "atis": Corpus(
        ("train", "dev", "test"),
        ("{}.txt",),
        sources={
            "train.txt": (f"{_ATIS}/train.txt", "e61312648b6ab271a50e1b82005881ef2eacc0891d0e4c65f40f4970fc780ddf"),
            "dev.txt": (f"{_ATIS}/dev.txt", "6c1f718eb09d93b30a516c3e553d6ff8a9fa1c6db3d790e0f5fd75837ae5323c"),
            "test.txt": (f"{_ATIS}/test.txt", "4bbd7dc0029d7cb75e2df65aca5358fcf8287473da6e843d7a5f1eec5aa5d9d4"),
        },
        raw_sources=_make_raw_sources(
            (f"{_ATIS_RAW}/atis_train.tsv", "73c22fdb4ae2c8366f0b0404f6488efee744b4fde922dc010531424362ca3227"),
            (f"{_ATIS_RAW}/atis_dev.tsv", "33654bd9babb1bd0eb4fbc8edfa814ad7f7984b0d188d0811e185fec910ae350"),
            (f"{_ATIS_RAW}/atis_test.tsv", "5f5c6bdb3bcc282c32e504962bab8cbc778954f9dae58c3456b11c00c0098a99"),
            (f"{_UNIMER}/atis/db/lexicon.txt", "4606ddbbf6128287b10d56765031a7935167ccc1623b6d9063a0972f201740ce"),
        ),
    ),
    "django": Corpus(
        ("train", "dev", "test"),
        ("all.anno", "all.code"),
        _make_lazy_reader("django"),
        {
            "all.anno": (f"{_DJANGO}/all.anno", "86b38c7bf6ffe2882d4603f799e92f48ddaab8a7d9b2af41bba923e59b41800a"),
            "all.code": (f"{_DJANGO}/all.code", "d20b345fd3cdcf8d54b9cd123b3de4078f8f9a3c6bfc9fed9cd215bc857f99db"),
        },
    ),
    "wikisql": Corpus(
        ("train", "dev", "test"),
        ("{}.jsonl", "{}.tables.jsonl"),
        _make_lazy_reader("wikisql"),
        {
            "data.tar.bz2": (
                f"{_WIKISQL}/data.tar.bz2",
                "755c728ab188e364575705c8641f3fafd86fb089cb8b08e8c03f01832aae0881",
            )
        },
        archive="data.tar.bz2",
    ),
    "conala": Corpus(
        ("train", "test"),
        ("conala-{}.json",),
        _make_lazy_reader("conala"),
        {
            "conala-train.json": (
                f"{_CONALA_TRAIN}/train.json",
                "790c9d444744717ef88b8b64422b26dafa1bd35af32ff12bdc53ef3cab9aff09",
            ),
            "conala-test.json": (
                f"{_CONALA_TEST}/conala-test.json",
                "b3f96344efa3bb819e2fe66cfd68be289ca4e4d37f5af19c32cf4ae211e8077e",
            ),
        },
    ),
}


def find_corpus(name: str) -> Corpus:
    if name not in CORPORA:
        raise CorpusError(
            f"corpus.name: unknown corpus '{name}'; use one of {', '.join(CORPORA)}, or name your files in corpus.train"
        )
    return CORPORA[name]


def get_corpus_files(name: str, split: SplitName) -> list[Path]:
    return [get_corpus_file(name, file.format(split)) for file in find_corpus(name).files]


def get_corpus_directory(name: str) -> Path:
    """The directory of a corpus's files. Nothing is downloaded, so it may not exist."""
    corpus = find_corpus(name)
    root = os.environ.get("TREEWRIGHT_DATA")
    directory = (
        corpus.bundled or (Path(root).expanduser().resolve() if root else get_home_directory() / "corpora") / name
    )
    is_unpacked = corpus.archive and (directory / "data").is_dir()  # the official archive, as `tar` unpacks it
    return directory / "data" if is_unpacked else directory


def get_corpus_file(name: str, path: str) -> Path:
    """Return a corpus file from the package or TREEWRIGHT_DATA, or else download it on first use."""
    corpus, directory, data_root = find_corpus(name), get_corpus_directory(name), os.environ.get("TREEWRIGHT_DATA")
    if (file := directory / path).is_file():
        return file
    if data_root or corpus.bundled:
        raise CorpusError(f"{file}: no such file; put it there, or unset TREEWRIGHT_DATA to download the corpus")
    source = corpus.archive or path
    url_path, checksum = (corpus.sources | corpus.raw_sources)[source]
    if not (directory / source).is_file():
        fix = f"save it as DIR/{name}/{source}{' and unpack it there' if corpus.archive else ''}"
        download_file(
            f"{HOST}/{url_path}", f"sha256:{checksum}", directory / source, f"{fix}, and set TREEWRIGHT_DATA=DIR"
        )
    if corpus.archive:
        _extract_archive(directory / source, corpus)
    return file


def _extract_archive(archive: Path, corpus: Corpus) -> None:
    """Extract only the expected members, so that the archive cannot determine output paths."""
    expected_names = {f"data/{file.format(split)}" for file in corpus.files for split in corpus.splits}
    with tarfile.open(archive) as members:
        for member in members:
            if member.name in expected_names and (content := members.extractfile(member)):
                with Location.from_uri(archive.with_name(member.name.removeprefix("data/"))).create() as stream:
                    shutil.copyfileobj(content, stream)
