"""The manual's commands and links, against the real command line and the real files."""

import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest
from commands import CLWHY, commands_in, parse
from markdown_it import MarkdownIt
from support import ROOT

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")])
SHELLS = ("sh", "console", "bash", "yaml")
PROJECT_PATH = re.compile(r"(?<![\w./-])(?:examples|benchmarks|tests|docs)/[\w./-]*\w")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def tokens_of(page):
    blocks = MarkdownIt("commonmark").enable("table").parse(page.read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def scripts_of(page):
    """Its shell blocks, without prompts."""
    blocks = [t.content for t in tokens_of(page) if t.type == "fence" and t.info in SHELLS]
    return [re.sub(r"(?m)^(\$|[ -]*run:) ", "", block) for block in blocks]


def mentions_of(page):
    return [token.content for token in tokens_of(page) if token.type == "code_inline"]


def anchors_of(page):
    """As GitHub makes them."""
    tokens = tokens_of(page)
    titles = [tokens[n + 1].content for n, t in enumerate(tokens) if t.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_commands_have_real_flags_values_and_files(page):
    for texts, whole in ((scripts_of(page), True), (mentions_of(page), False)):
        for text in texts:
            for words in commands_in(text):
                parse(words, whole)
                if page.parent.parent.name == "examples":
                    own = [word for word in words if re.fullmatch(r"\w+\.(cl|toml|txt)", word)]
                    assert [name for name in own if not (page.parent / name).exists()] == []
            named = [path for path in PROJECT_PATH.findall(text) if "NAME" not in path]
            assert [path for path in named if not (ROOT / path).exists()] == []


@each_page
def test_links_lead_somewhere(page):
    links = [t.attrs.get("href") or t.attrs.get("src") for t in tokens_of(page)]
    for link in (link for link in links if link and "://" not in link):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


@pytest.mark.parametrize(
    "line",
    [
        "clwhy explian k.toml",
        "clinfo | clwhy devices --form -",
        "clwhy peak --target rx-5800",
        "clwhy tune k.toml \\\n  --jobs many",
        "clwhy compare",
    ],
)
def test_a_wrong_command_would_be_noticed(line):
    (words,) = commands_in(line)
    with pytest.raises(AssertionError):
        parse(words)


def test_every_command_is_in_the_manual():
    shown = [words for page in PAGES for text in scripts_of(page) for words in commands_in(text)]
    assert {words[0] for words in shown if words} >= set(CLWHY.commands)


def is_on_paper(words):
    """It needs neither a device nor a file of the reader's."""
    files = [word for word in words if re.search(r"\.[a-z]+$|^[A-Z]|^-$", word)]
    return (
        words[:1] in (["peak"], ["occupancy"], ["devices"], ["check"])
        and ({"--target", "--from", "check"} & set(words))
        and (files or words[0] != "check")
        and all(Path(file).is_file() for file in files)
        and not {"-o", "--html", "--sarif", "--fail-on"} & set(words)
        and "/" not in "".join(set(words) - set(files))
    )


def test_commands_that_need_no_device_run_and_print_what_is_shown(capsys, monkeypatch):
    ran = 0
    for page in PAGES:
        for text in (*scripts_of(page), *mentions_of(page)):
            is_own = page.parent.parent.name == "examples" and "examples/" not in text
            monkeypatch.chdir(page.parent if is_own else ROOT)
            commands = list(commands_in(text))
            for words in filter(is_on_paper, commands):
                if parse(words, whole=False):
                    assert not CLWHY.main(words, "clwhy", standalone_mode=False), words
                    printed, ran = capsys.readouterr().out, ran + 1
                    shown = text.replace("\\\n", "").splitlines()[1:] if len(commands) == 1 else []
                    assert [line for line in shown if line.strip(". ") not in printed] == []
    assert ran >= 5


def test_getting_started_runs_as_written(tmp_path):
    """With a small image and no experiments, which have their own tests."""
    shell = """
        clwhy() {
            case $1 in
                explain) python -m clwhy "$@" --budget 0 ;;
                run) python -m clwhy run --kernels 0 "${@:2}" ;;
                optimize) python -m clwhy optimize --budget 0 "${@:2}" ;;
                *) python -m clwhy "$@" ;;
            esac
            [ "$1" != examples ] || sed -i 's/16777216/65536/; s/4096/256/g' examples/smooth/*
        }
    """
    script = "".join(scripts_of(ROOT / "docs" / "getting-started.md")).replace("1024", "256")
    script = script.replace("2048", "128")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", shell + script],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "repeated-build · host.py" in done.stderr
    assert "B against A" in done.stdout
    assert "smooth · Radeon RX 580" in done.stdout
    folder = tmp_path / "examples" / "smooth"
    assert (folder / "out" / "cases" / "smooth").is_dir()
    assert "<svg" in (folder / "before.html").read_text()
