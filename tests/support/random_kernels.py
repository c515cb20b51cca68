"""Kernels with random control flow, each with an interpreter that says what its lines load.

A statement is a pair: its text, and a function that runs it for one work-item and returns the
jump that it ends with, if any. Expressions are written to mean the same in C and in Python.
"""

import random

_DEEPEST = 3


class RandomKernel:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._loads = {}
        self._names = ["i"]
        body, self._run = self._block(depth=0, jumps=("return", "goto end"), length=8)
        self.text = (
            "kernel void k(global const float *a, global float *out)\n{\n"
            f"int i = get_global_id(0);\nfloat x = 0;\n{body}\nend: out[i] = x;\n}}\n"
        )

    def loads(self, items):
        """For the tag of each line that loads, the indexes that it reads."""
        for item in items:
            self._run({"i": item})
        return self._loads

    def _number(self, below):
        factors = {name: self._random.randrange(1, 9) for name in self._names}
        terms = " + ".join(f"{factor} * {name}" for name, factor in factors.items())
        return (
            f"({terms}) / 3 % {below}",
            lambda values: sum(f * values[name] for name, f in factors.items()) // 3 % below,
        )

    def _block(self, depth, jumps, length=3):
        kinds = [self._work, self._work, self._jump]
        kinds += [self._if, self._loop, self._switch] if depth < _DEEPEST else []
        parts = [self._random.choice(kinds)(depth + 1, jumps) for _ in range(length)]
        return "{\n" + "\n".join(text for text, _ in parts) + "\n}", _in_turn(parts)

    def _work(self, depth, jumps):
        tag = f"line {len(self._loads)}"
        loads = self._loads[tag] = []
        text, index = self._number(1024)
        return f"x = x * 0.5f + a[{text}]; // {tag}", lambda values: loads.append(index(values))

    def _jump(self, depth, jumps):
        jump = self._random.choice(jumps)
        text, test = self._number(3 if jump in ("break", "continue") else 17)
        return f"if ({text} == 1) {jump};", lambda values: jump if test(values) == 1 else None

    def _if(self, depth, jumps):
        text, test = self._number(2)
        (yes, run_yes), (no, run_no) = self._block(depth, jumps), self._block(depth, jumps, 1)
        return (
            f"if ({text}) {yes} else {no}",
            lambda values: (run_yes if test(values) else run_no)(values),
        )

    def _loop(self, depth, jumps):
        name, (limit, trips) = f"n{depth}", self._number(4)
        self._names.append(name)
        body, run_body = self._block(depth, (*jumps, "break", "continue"))
        self._names.pop()
        text, fewest = self._random.choice(
            [
                (f"for (int {name} = 0; {name} < {limit}; {name}++) {body}", 0),
                (f"{{ int {name} = -1; while (++{name} < {limit}) {body} }}", 0),
                (f"{{ int {name} = 0; do {body} while (++{name} < {limit}); }}", 1),
            ]
        )

        def run(values):
            for trip in range(max(fewest, trips(values))):
                jump = run_body({**values, name: trip})
                if jump not in (None, "continue"):
                    return None if jump == "break" else jump
            return None

        return text, run

    def _switch(self, depth, jumps):
        text, choice = self._number(3)
        cases = [self._block(depth, (*jumps, "break", "break"), 2) for _ in range(3)]
        labelled = zip(("case 0", "case 1", "default"), cases, strict=True)
        body = "\n".join(f"{label}: {case}" for label, (case, _) in labelled)

        def run(values):
            jump = _in_turn(cases[choice(values) :])(values)
            return None if jump == "break" else jump

        return f"switch ({text}) {{\n{body}\n}}", run


def _in_turn(statements):
    return lambda values: next(filter(None, (run(values) for _, run in statements)), None)
