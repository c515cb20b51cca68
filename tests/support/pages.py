"""Results to draw, and ways to read a page."""

import html
import re

import msgspec
from support import DATA

from clwhy.records.stored import read_result

STORED = DATA / "stored"
HOSTILE = (
    '"\'></text></svg></pre></title></style><script>document.title="ran"</script>'
    '<img src="picture.png"> $\\frac{$ &amp; {{ 7 * 7 }} #0a0b00 \x1b[2J\x00\udce9\uffff\u202e 字'
)


def stored(kind):
    return read_result(STORED / f"{kind}.json")


def text_of(page, id=None):
    """What a reader sees, with single spaces. `id` picks a section."""
    body = page.partition("<body")[2]
    if id:
        body = body.partition(f'<section id="{id}"')[2].partition("</section>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", "<" + body)).split())


def poisoned(value, suffix=HOSTILE):
    """The record with `suffix` on every text in it that is not one of a few fixed words."""
    if isinstance(value, msgspec.Struct):
        fields = [f for f in msgspec.structs.fields(value) if "Literal" not in str(f.type)]
        changes = {f.name: poisoned(getattr(value, f.name), suffix) for f in fields}
        return msgspec.structs.replace(value, **changes)
    if isinstance(value, dict):
        return {poisoned(key, suffix): poisoned(item, suffix) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(poisoned(item, suffix) for item in value)
    return value + suffix if isinstance(value, str) else value
