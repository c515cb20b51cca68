"""Case files for the tests of sequences and child launches."""

import shutil

from support import DATA

from clwhy.runtime.harness import Harness

NESTED = DATA / "nested"


def sequence(folder, source, top, *launches):
    (folder / "k.cl").write_text(source)
    tables = "".join(f"\n[[launches]]\n{launch}\n" for launch in launches)
    (folder / "k.toml").write_text(f'source = "k.cl"\n{top}\n{tables}')
    return folder / "k.toml"


def copied(folder, name, old="", new=""):
    """One of tests/data/nested, with a change to its case file."""
    folder.mkdir(exist_ok=True)
    shutil.copy(NESTED / "squares.cl", folder)
    text = (NESTED / name).read_text()
    assert old in text
    (folder / name).write_text(text.replace(old, new))
    return folder / name


def integer_outputs(device, runnable):
    """A job: each small output by name."""
    harness = Harness.of(device, runnable)
    harness.run(runnable)
    harness.keep_output()
    names = [buffer.name for buffer in harness.outputs if buffer.compared]
    return {n: piece.view("i4").tolist() for n, piece in zip(names, harness.reference, strict=True)}
