import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "promises.md"


def test_promises_page_links_to_existing_tests():
    text = PAGE.read_text(encoding="utf-8")
    files = dict(re.findall(r"^\[([\w-]+)\]: (\S+)$", text, re.MULTILINE))
    links = re.findall(r"\[(\w+)\]\[([\w-]+)\]", text)
    assert {file for _, file in links} == files.keys()
    for name, file in links:
        assert re.search(rf"^def test\w*{name}", (PAGE.parent / files[file]).read_text(), re.MULTILINE), (name, file)
