"""The manual's code is that of programs which the tests run, and its links lead somewhere."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "doc").glob("*.md"))]
SOURCES = {
    "cpp": ["guide/*.cc", "guide/gated_norm/*.h", "guide/gated_norm/*.cc"],
    "python": ["guide/*/*.py", "guide/torch/shop/*.py", "test/io/python_test.py"],
    "cmake": ["test/install/*/CMakeLists.txt"],
    "make": ["test/install/*/Makefile"],
}


def unspaced(code):
    return "\n" + "".join(" ".join(line.split()) + "\n" for line in code.splitlines())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


class Manual(unittest.TestCase):
    def test_code_is_quoted_from_programs(self):
        for page in PAGES:
            for language, code in re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.DOTALL):
                if language in ("console", "sh", "text"):
                    continue
                files = [file for pattern in SOURCES[language] for file in ROOT.glob(pattern)]
                with self.subTest(page=page.name, code=code):
                    self.assertTrue(any(unspaced(code) in unspaced(f.read_text()) for f in files))

    def test_links_lead_somewhere(self):
        for page in PAGES:
            for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
                target = page.parent / path if path else page
                with self.subTest(page=page.name, link=(path, anchor)):
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors(target))

    def test_errors_are_quoted_from_the_source(self):
        patterns = ["mshadow_kv/*/*.h", "guide/torch/native/*.h", "guide/torch/src/*/*.py"]
        files = [file for pattern in [*patterns, "guide/*/*.txt"] for file in ROOT.glob(pattern)]
        source = re.sub(r'"\s+f?"', "", "".join(file.read_text() for file in files))
        messages = re.findall(r"^\| `(.*?)` \|", (ROOT / "doc/errors.md").read_text(), re.MULTILINE)
        self.assertTrue(messages)
        for message in messages:
            pattern = "(?s:.{1,80})".join(re.escape(part) for part in message.split("…"))
            self.assertTrue(re.search(pattern, source), message)

    def test_the_readme_lists_every_page(self):
        for page in PAGES[1:]:
            self.assertIn(f"](doc/{page.name})", PAGES[0].read_text())


if __name__ == "__main__":
    unittest.main()
