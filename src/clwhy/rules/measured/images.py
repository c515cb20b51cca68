"""Experiments that move data into and out of images."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from clwhy.cases.arguments import SamplerArgument
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import Node
from clwhy.records.units import listed
from clwhy.rules.measured.collectives import with_inlined
from clwhy.rules.measured.evidence import Attempt, Evidence
from clwhy.transforms.ablations.plain_images import Layout, PlainImages
from clwhy.transforms.images.from_image import FromImage, plain_reads
from clwhy.transforms.images.to_image import MOST_IMAGES, ToImage, pixel_reads
from clwhy.transforms.setting import Setting

_PAYS_FOR_THE_COPY = 2  # reads of each pixel; the copy makes one itself


def through_images(evidence: Evidence, names: Sequence[str]) -> Iterator[Attempt]:
    """The hottest buffer comes first. All together, then that alone: it has the cache to itself."""
    evidence = _in_the_body(evidence, names)
    setting = evidence.setting()
    served = {buffer.name for buffer in setting.buffer_bytes if pixel_reads(setting, buffer)}
    every = tuple([name for name in names if name in served] or names)[:MOST_IMAGES]
    for some in dict.fromkeys([every, every[:1]]):
        change = f"Read {listed(some)} through {'images' if some[1:] else 'an image'}."
        yield evidence.attempt(change, ToImage(some), decisive=True)


def from_buffers(evidence: Evidence) -> Iterator[Attempt]:
    """The ablation drops the copy and the calls that write. It is run only if no fix holds."""
    runnable, pixels = evidence.subject.runnable, evidence.chain.kernel.call.pixels
    images = {b.name: Layout(i.shape, i.order, i.type) for b in runnable.buffers if (i := b.image)}
    given = (one for one in runnable.arguments if isinstance(one, SamplerArgument))
    plain = PlainImages(images, {one.name: one.settings.sampling for one in given})
    yield evidence.attempt("Pass the images as buffers.", plain, decisive=True)
    reads = Counter[str]()
    for access in evidence.counts.accesses:
        reads[access.buffers[0]] += access.count * (access.direction == "load")
    if names := [name for name in pixels if reads[name] >= _PAYS_FOR_THE_COPY * pixels[name]]:
        evidence = _in_the_body(evidence, names)
        setting = evidence.setting()
        served = [p.name for p in setting.parameters if p.name in names and plain_reads(setting, p)]
        change = (
            f"For CPUs, read {listed(served or names)} from a copy that an earlier launch makes."
        )
        yield evidence.attempt(change, FromImage(tuple(served or names)))


def _in_the_body(evidence: Evidence, names: Sequence[str]) -> Evidence:
    """With the helpers inlined that take one of these, where they can be."""

    def takes_one(setting: Setting, call: Node) -> bool:
        given = (n for part in call.children if not part.type.is_number for n in part.walk())
        return any(node.variable and node.variable.name in names for node in given)

    with suppress(CannotRewriteError):
        return dataclasses.replace(evidence, made_by=with_inlined(evidence.chain, takes_one))
    return evidence
