"""Kernels in many styles whose accesses lie side by side, each with the steps that widen it."""

import re
from pathlib import Path

from kernels import chain_of, subject_of

from clwhy.frontend.tree import LOOPS
from clwhy.transforms.ndrange.set_group import SetGroup
from clwhy.transforms.program.inline_getters import InlineGetters
from clwhy.transforms.wide.widen import Widen
from clwhy.transforms.wide.widen_loop import WidenLoop
from clwhy.transforms.wide.widen_record import WidenRecord

_DATA = Path(__file__).parents[1] / "data" / "wide"


def styles(file):
    """By name: a kernel's text, and the words of its heading."""
    parts = re.split(r"(?m)^// (\w+): (global=.*)\n", (_DATA / file).read_text())[1:]
    return {
        name: (text, dict(word.split("=") for word in words.split()))
        for name, words, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    }


ITEMS, ROWS, RECORDS = map(styles, ("items.cl", "rows.cl", "records.cl"))
STYLES = ITEMS | ROWS | RECORDS


def styled_subject(text, words):
    """A pointer's word is its number of elements."""
    signature = re.search(r"void k\(([^{]*)\)", text)[1]
    pointers, names = re.findall(r"\*\s*(\w+)", signature), re.findall(r"(\w+)(?:,|$)", signature)
    sizes = [int(size) for size in words["global"].split(",")]
    group = [int(words.get("local", 8)), *[1] * (len(sizes) - 1)]
    args = {n: f"random:{words[n]}" if n in pointers else int(words[n]) for n in names}
    return subject_of(text, sizes, group, **args)


def last_loop(turns, staged=False):
    def step(setting):
        loop = [node for node in setting.nodes if node.kind in LOOPS][-1]
        return WidenLoop(setting.site_of(loop), turns, staged)

    return step


def widened(style, lanes=16):
    text, words = STYLES[style]
    subject, staged = styled_subject(text, words), "staged" in words
    if style in ROWS:
        steps = [last_loop(2 * lanes, staged)]
    elif style in RECORDS:
        steps = [WidenRecord("p", staged)]
    else:
        steps = [InlineGetters()] * ("getters" in words)
        steps += [Widen(int(words.get("lanes", lanes)), int(words.get("lead", 0)))]
        steps += [SetGroup((2, 1, 1)[: len(subject.case.launch.global_size)])] * (
            "local" not in words
        )
    return subject, chain_of(subject, *steps)
