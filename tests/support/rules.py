"""Rules whose experiments replace text, to test what becomes of a change whatever it claims."""

import msgspec

from clwhy.rules.measured.evidence import Suspect
from clwhy.transforms.base import Applied, Transform

# It reaches 2 within 30 steps, so all the others are wasted.
SETTLE = """float settle(float v, int steps) {
    v = fmin(fabs(v), 1.0f);
    for (int s = 0; s < steps; s++) v = 0.5f * v + 1.0f;
    return v;
}
"""


class Replace(Transform, frozen=True):
    """It changes only the kernel's own code."""

    old: str
    new: str
    exactness: str = "identical"
    preconditions: tuple = ()
    launch_map: object = None

    def transformed(self, kernel):
        head, own, tail = _around(kernel)
        files = {kernel.source.path: head + own.replace(self.old, self.new) + tail}
        source = msgspec.structs.replace(kernel.source, files=files)
        claims = self.launch_map, self.exactness, self.preconditions
        return Applied(source, *claims, reads_constants=False)


def _around(kernel):
    text = kernel.source.files[kernel.source.path]
    start = text.index(f"kernel void {kernel.name}(")
    end = text.index("\n}", start)
    return text[:start], text[start:end], text[end:]


def rule(cause, *changes, decisive=False, needs_proof=False, catch_all=False):
    """Each change is a Replace, or a list of transforms that starts with one."""
    steps = [change if isinstance(change, list) else [change] for change in changes]

    def suspect(evidence):
        def experiments():
            for one in steps:
                yield evidence.attempt(f"Write {one[0].new}.", *one, decisive=decisive)

        if steps[0][0].old not in _around(evidence.chain.kernel)[1]:
            return None
        return Suspect(cause, None, "Seen.", "Do.", 2.0, needs_proof, experiments, catch_all)

    return suspect
