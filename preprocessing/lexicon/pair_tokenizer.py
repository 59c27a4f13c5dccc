"""Tokenization of a training pair's sentence."""

from collections.abc import Collection

from treewright.preprocessing.config import TextConfig
from treewright.preprocessing.lexicon.entries import read_entries
from treewright.preprocessing.lexicon.mentions import PhraseMatcher
from treewright.preprocessing.sentences import Pair, Sentence
from treewright.preprocessing.tokenization import tokenize_sentence


class PairTokenizer:
    """Tokenizes a sentence, with a placeholder for each `text.lexicon` phrase whose value is in the pair's program."""

    def __init__(self, config: TextConfig) -> None:
        self.config = config
        self.phrases = PhraseMatcher(read_entries(config.lexicon), config.locale) if config.lexicon else None

    def split(self, pair: Pair, unmarked: Collection[str] = ()) -> Sentence:
        """Phrases whose values are in `unmarked` are not replaced."""
        sentence = tokenize_sentence(pair.text, self.config, pair.table)
        if self.phrases is None:
            return sentence
        mentions = self.phrases.align(sentence, pair.target)
        return self.phrases.mark(sentence, [mention for mention in mentions if mention.value not in unmarked])
