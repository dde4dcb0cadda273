"""The commands of the tutorial and the recipes are typed into a shell, and print what they show."""

import itertools
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

from support.manual import FENCE, blocks
from support.process import ROOT, Tenon

TUTORIAL, RECIPES = ROOT / "docs/tutorial.md", ROOT / "docs/recipes.md"
# A running pipeline needs a moment to commit, and a table's rows have no order.
EXPECT = """
set -eo pipefail; trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
deadline=$((SECONDS + 40))
until diff <(printf %s {shown} | sort) <({commands} | sort) >&2; do
    ((SECONDS < deadline)); sleep 0.2
done
echo "as shown"
"""


def typed_in(page: Path) -> tuple[str, int]:
    """A script of the page's commands, and how many outputs it compares."""
    fences = [*FENCE.findall(page.read_text()), ("", "")]
    script, outputs = "cargo() { :; }\n", 0
    for (kind, commands), (next_kind, shown) in itertools.pairwise(fences):
        if kind == "sh" and next_kind == "text":
            script += EXPECT.format(commands=f"{{ {commands} }}", shown=shlex.quote(shown))
            outputs += 1
        elif kind == "sh":
            script += f"set -e\n{commands}"
    return script, outputs


def type_in(tenon: Tenon, page: Path) -> None:
    written = shutil.ignore_patterns("warehouse", "out")
    shutil.copytree(ROOT / "examples", tenon.folder / "examples", ignore=written)
    (tenon.folder / "scripts").symlink_to(ROOT / "scripts")
    (tenon.folder / "bin").mkdir()
    (tenon.folder / "bin/tenon").symlink_to(tenon.binary)
    tenon.env |= {"PATH": f"{tenon.folder}/bin:{tenon.env['PATH']}", "SHELL": "bash"}
    script, outputs = typed_in(page)
    run = tenon.spawn("bash", stdin=f"cd {shlex.quote(str(tenon.folder))}\n{script}").finish()
    assert run.stdout.count("as shown") == outputs > 4, run.stderr


# The fixture makes this skip where no Postgres can be installed.
@pytest.mark.usefixtures("postgres")
def test_the_tutorial_prints_what_it_shows(tenon: Tenon) -> None:
    # Under root, the server runs as another user, to whom the test's own folder is closed.
    tenon.env["TMPDIR"] = tempfile.gettempdir()
    type_in(tenon, TUTORIAL)


def test_the_recipes_print_what_they_show(tenon: Tenon) -> None:
    type_in(tenon, RECIPES)


def test_the_pages_quote_the_examples_as_they_are() -> None:
    paths = [*ROOT.glob("examples/*/*.yaml"), *ROOT.glob("examples/*/*.sql")]
    examples = [" ".join(path.read_text().split()) for path in paths]
    for block in blocks("sql", ROOT / "README.md", TUTORIAL, RECIPES) + blocks("yaml", TUTORIAL):
        assert any(" ".join(block.split()) in example for example in examples), block
    assert blocks("text", ROOT / "README.md")[0] in blocks("text", TUTORIAL)
