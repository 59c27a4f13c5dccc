"""A language of one's own: sums in reverse Polish notation, such as `3 4 + 2 *`."""

from pathlib import Path

from treewright.preprocessing.languages.base import Language
from treewright.preprocessing.trees import ProgramError, Tree

CONSTRUCTORS = {"+": "Add", "-": "Subtract", "*": "Multiply"}
SIGNS = {constructor: sign for sign, constructor in CONSTRUCTORS.items()}


class Arithmetic(Language):
    grammar_file = Path(__file__).with_suffix(".asdl")

    def read(self, text: str) -> Tree:
        stack: list[Tree] = []
        for token in text.split():
            if token.isdecimal():
                stack.append(Tree("Number", value=token))
            elif token in CONSTRUCTORS and len(stack) >= 2:
                stack[-2:] = [Tree(CONSTRUCTORS[token], left=stack[-2], right=stack[-1])]
            else:
                raise ProgramError(f"{token!r} is neither a number nor a sign after two values")
        if len(stack) != 1:
            raise ProgramError(f"the sum leaves {len(stack)} values, not one")
        return stack[0]

    def write(self, tree: Tree) -> str:
        if tree.constructor == "Number":
            return str(tree["value"])
        return f"{self.write(tree['left'])} {self.write(tree['right'])} {SIGNS[tree.constructor]}"

    def accepts(self, primitive: str, token: str) -> bool:  # optional: which words may be copied
        return token.isdecimal()
