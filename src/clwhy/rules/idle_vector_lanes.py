"""The device wants vectors, or independent instructions, from each work-item, and gets scalars."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from clwhy.analysis.chains import chains
from clwhy.frontend.tree import Node
from clwhy.model.costs import idle_vector_lanes
from clwhy.records.hardware import Architecture
from clwhy.records.source import Location
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment, Suspect
from clwhy.rules.registry import Rule
from clwhy.rules.static.kernel import Diagnostic, KernelContext
from clwhy.rules.wording import other_lines

_MUCH_ARITHMETIC = 16  # operations for each work-item
_NEARLY_SERIAL = 1.5  # instructions that can be under way at once
_MOSTLY_FULL = 0.6
_BUSY = 16  # instructions for each work-item; with fewer, memory sets the pace


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    model = kernel.target.architecture
    if model is None or model.style not in ("vector", "vliw") or model.vector_lanes == 1:
        return
    work = [op for region in kernel.survey.regions for op in region.operations if op.flops]
    if any(operation.lanes > 1 for operation in work):
        return
    if sum(kernel.frequency.runs(operation.node) for operation in work) < _MUCH_ARITHMETIC:
        return
    hottest = max(work, key=lambda operation: kernel.frequency.runs(operation.node)).node
    name, lanes = kernel.target.name, model.vector_lanes
    if model.style == "vector":
        message = f"All the arithmetic is scalar, and each instruction of {name} has {lanes} lanes."
    elif _is_one_chain(kernel, hottest):
        message = (
            f"The loop is one dependence chain, and {name} needs {lanes} independent "
            "operations in each work-item to fill an instruction."
        )
    else:
        return
    advice = f"Let each work-item compute several elements, as a float{16 if lanes > 8 else 4}."
    yield Diagnostic(hottest.start, message, advice)


def _is_one_chain(kernel: KernelContext, node: Node) -> bool:
    """A VLIW compiler packs independent scalars by itself, and here there are none."""
    around = set(node.ancestors())
    return any(c.loop in around and c.parallelism < _NEARLY_SERIAL for c in chains(kernel.survey))


def suspect(evidence: Evidence) -> Suspect | None:
    model = evidence.target.architecture
    if evidence.subject.survey is None or not evidence.counts.operations:
        return None
    if evidence.target.device.kind == "cpu":
        return _scalar_loops(evidence)
    if model is None or model.vector_lanes == 1:
        return None
    return _empty_slots(evidence, model) if model.style == "vliw" else _empty_lanes(evidence, model)


def _empty_lanes(evidence: Evidence, model: Architecture) -> Suspect | None:
    width, operations = model.vector_lanes, evidence.counts.operations
    # Indexes stay scalar in the best of kernels.
    data = [one for one in operations if one.type != "int"] or operations
    used = sum(one.modelled_instructions for one in data)
    fill = used / (used + idle_vector_lanes(data, width))
    is_vectorised = any(one.lanes >= width for one in data) and data is operations
    if fill >= _MOSTLY_FULL or is_vectorised:
        return None
    idle: Counter[Location] = Counter()
    for one in data:
        idle[one.at] += round(idle_vector_lanes([one], width))
    places = [at for at, lanes in idle.most_common() if lanes]
    if not places:
        return None
    message = (
        f"{model.name} has {width} lanes for each work-item, and only vector types fill them. The "
        f"arithmetic here uses {fill * width:.2g} on average.{other_lines(places)}"
    )
    return _suspect(evidence, places[0], message, width)


def _empty_slots(evidence: Evidence, model: Architecture) -> Suspect | None:
    """A VLIW compiler packs whatever is independent, so only chains leave slots empty."""
    assert evidence.subject.survey
    slots, chains = model.vector_lanes, evidence.chains
    thin = [chain for chain in chains if chain.parallelism < _MOSTLY_FULL * slots and chains[chain]]
    if not thin:
        return None
    worst = max(thin, key=lambda chain: chain.depth * chains[chain])
    message = (
        f"{model.name} issues {slots} independent operations of a work-item at once. Those of this "
        f"loop have a loop-carried dependence on {worst.variable.name}, and fill "
        f"{worst.parallelism:.2g}."
    )
    at = evidence.subject.survey.unit.location(worst.path[-1].node)
    return _suspect(evidence, at, message, 4)


def _scalar_loops(evidence: Evidence) -> Suspect | None:
    """A CPU's runtime may run work-items as lanes, or not. Only an experiment tells."""
    width = evidence.target.device.native_float_width or 1
    floats = [one for one in evidence.counts.operations if one.type != "int"]
    busiest = max(floats, key=lambda one: one.modelled_instructions, default=None)
    is_busy = (
        sum(one.modelled_instructions for one in floats) * width >= _BUSY * evidence.launch.items
    )
    if width == 1 or busiest is None or busiest.lanes > 1 or not is_busy:
        return None
    message = (
        f"The CPU's vectors have {width} lanes, and the arithmetic here is scalar. Runtimes "
        "vectorise across work-items where they can; loops and calls often stop them."
    )
    return replace(_suspect(evidence, busiest.at, message, width), needs_proof=True)


def _suspect(evidence: Evidence, at: Location, message: str, width: int) -> Suspect:
    return Suspect(
        RULE.id,
        at,
        message,
        f"Give each work-item {width} elements, as one vector.",
        evidence.gain_with(least_lanes=width),
        experiments=lambda: _experiments(evidence, width),
    )


def _experiments(evidence: Evidence, width: int) -> Iterator[Attempt]:
    """Where no vector type fits, a compiler may still pack the copies of a coarser work-item."""
    from clwhy.rules.measured.jamming import jammed_items
    from clwhy.rules.measured.spreading import vector_loads

    vectors = list(vector_loads(evidence, width))
    yield from vectors
    if evidence.model.is_gpu and not any(isinstance(one, Experiment) for one in vectors):
        yield from jammed_items(evidence)


RULE = Rule(
    id="idle-vector-lanes",
    title="Scalar code on a device that needs vectors",
    order=230,
    static=diagnostics,
    measured=suspect,
)
