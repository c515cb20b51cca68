"""Small edits of a kernel, such as its author might make. Each may make a transform illegal.

An edit need not keep the kernel's meaning, nor even leave it sound: the campaign drops those that
do not compile, race, or leave their buffers.
"""

import re
from contextlib import suppress

from clwhy.frontend.edits import Edit, splice
from clwhy.frontend.tree import LOOPS

_IDS = ("global_id", "local_id", "group_id", "global_size", "local_size", "num_groups")
_ALIKE = (
    ("<", "<=", ">", ">=", "!=", "=="),
    ("+", "-", "*", "/", "%", "&", "|", "^", ">>"),
    ("&&", "||", "&"),
    ("=", "+=", "-=", "*=", "|=", "^=", "/="),
    ("++", "--"),
    ("min", "max", "add_sat", "mul24"),
    ("fmin", "fmax", "max", "maxmag"),
    ("break", "continue", "return"),
    ("atomic_add", "atomic_sub", "atomic_max", "atomic_min", "atomic_or", "atomic_xchg"),
    ("atomic_inc", "atomic_dec"),
    ("CLK_LOCAL_MEM_FENCE", "CLK_GLOBAL_MEM_FENCE"),
    tuple(f"get_{one}" for one in _IDS),
)
_TYPES = ("int", "uint", "long", "ulong", "short", "ushort", "char", "uchar", "float", "double")
_TOKEN = re.compile(r"//.*|[\w.]+|\+\+|--|&&|\|\||->|<<=?|>>=?|[-+*/%&|^<>=!]=|\S")
_OWN_CELL = "get_global_id(1) * get_global_size(0) + get_global_id(0)"
_EDITS = []


def mutated(random, unit, invented):
    """The edit's name and the new text. `invented` are names that a transform would like."""
    while True:
        edit = random.choice(_EDITS)
        with suppress(IndexError):  # the kernel has no place for it
            mutator = _Mutator(random, unit, invented)
            edit(mutator)
            flat = splice(mutator.text, mutator.edits)
            return edit.__name__, flat.partition('#line 1 "k.cl"\n')[2].rstrip() + "\n"


def _edit(weight):
    return lambda method: _EDITS.extend([method] * weight) or method


def _spelled(ctype):
    if not ctype.is_address:
        return ctype.spelling.replace("const ", "")
    element = ctype.element
    space = ctype.space if ctype.kind == "array" else element.space
    return f"{space} {'const ' * element.const}{_spelled(element)} *"


def _is_scalar(ctype):
    return ctype.is_number and ctype.width == 1


def _is_place(node):
    parent = node.parent
    return (parent.changes_operand or parent.takes_address) and node is parent.children[0]


class _Mutator:
    def __init__(self, random, unit, invented):
        self.random, self.pick, self.unit, self.invented = random, random.choice, unit, invented
        self.text, self.edits = unit.expanded.flat.for_driver, []
        self.function = self.pick([unit.functions["k"]] * 2 + unit.reachable("k"))
        self.nodes = unit.nodes_of(self.function)[1:]

    def maybe(self, chance=0.5):
        return self.random.random() < chance

    def span(self, node):
        return self.pick([*filter(None, [self.unit.expanded.written(node.start, node.end)])])

    def whole(self, statement):
        start, end = self.span(statement)
        rest = self.text[end - 1] != ";" and re.match(r"\s*;", self.text[end:])
        return start, end + (rest.end() if rest else 0)

    def said(self, node):
        return self.text[slice(*self.span(node))]

    def put(self, node, text):
        self.edits.append(Edit(*self.span(node), text))

    def insert(self, at, text):
        self.edits.append(Edit(at, at, text))

    def above(self, line):
        start = self.unit.expanded.token_at(self.function.start).used.start
        self.insert(start, f"{line}\n")

    def around(self, statement, before="", after=""):
        start, end = self.whole(statement)
        gap = "\n" + re.match(r" *", self.text[self.text.rfind("\n", 0, start) + 1 :])[0]
        lines = [line for line in (before, after) if line]
        opens, closes = ("", "") if statement.parent.kind == "block" else ("{" + gap, gap + "}")
        assert lines
        self.insert(start, opens + (before and before + gap))
        self.insert(end, (after and gap + after) + closes)

    def fresh(self, usual):
        taken = set(re.findall(r"\w+", self.text + "".join(edit.text for edit in self.edits)))
        names = [*self.random.sample(self.invented, len(self.invented) and self.maybe(0.3))]
        return next(n for n in [*names, *(f"{usual}{n}" for n in range(99))] if n not in taken)

    def statement(self, *kinds):
        found = [n for n in self.nodes if n.is_statement and n.kind not in ("empty", "block")]
        found = [n for n in found if n.parent.kind != "for" or n is n.parent.children[3]]
        return self.pick([n for n in found if n.kind in kinds or not kinds])

    def action(self):
        return self.statement("assign", "unary", "call", "if", *LOOPS)

    def value(self, among=None):
        found = [n for n in among or self.nodes if _is_scalar(n.type) and not n.is_statement]
        found = [n for n in found if n.kind not in ("variable", "convert") and not _is_place(n)]
        return self.pick([n for n in found if not n.parent.op.startswith("get_")])

    def visible(self, node):
        around = set(node.ancestors())
        declared = [n for n in self.nodes if n.kind == "variable" and n.end <= node.start]
        return self.function.parameters + [
            n.variable for n in declared if n.parent.parent in around
        ]

    def uses(self, variable):
        return [n for n in self.nodes if n.kind == "name" and n.variable is variable]

    def scalar(self, node, is_changed=False):
        found = [v for v in self.visible(node) if _is_scalar(v.type)]
        return self.pick([v for v in found + found[-2:] if not (is_changed and v.type.const)])

    def echo(self, node, kinds):
        """Other code of the function, that can stand here too."""
        seen = {None, *self.visible(node)}
        found = [n for n in self.nodes if n.kind in kinds and _is_scalar(n.type)]
        return self.said(self.pick([n for n in found if {m.variable for m in n.walk()} <= seen]))

    def term(self, node):
        dimension = self.pick([0, 0, 0, 1])
        forms = [
            *[lambda: self.scalar(node).name] * 4,
            *[lambda: self.echo(node, ("index",))] * 2,
            lambda: f"({self.echo(node, ('binary', 'call'))})",
            lambda: f"{self.pick(['', '(int)'])}get_{self.pick(_IDS)}({dimension})",
            lambda: self.pick(["1", "1", "2", "-1", "3u", f"get_global_offset({dimension})"]),
            lambda: self.pick(["get_work_dim()", *[f"sizeof({self.some(node).name})"] * 4]),
        ]
        return self.pick(forms)()

    def some(self, node):
        found = self.visible(node)
        return self.pick(found + [v for v in found if v.type.kind == "array"] * 4)

    def test(self, node):
        forms = ["{} > 2", "{} == 1", "{} < 3", "(int){} % 3 == 1", "{} < {}", "{} != {}"]
        return self.pick(forms).format(self.term(node), self.term(node))

    def tally(self):
        """A new variable of the function, whose last value shows in the output."""
        name, body = self.fresh("hits"), self.function.body
        self.insert(self.span(body).start + 1, f"\n    int {name} = 0;")
        self.show(name, body.children[-1])
        return name

    def show(self, value, statement):
        """In a store of this statement, or behind it in a buffer of its own."""
        stores = [n for n in statement.walk() if n.kind == "assign"]
        stores = [n for n in stores if n.children[0].kind != "name"]
        if stores and (self.maybe(0.7) or not self.function.is_kernel):
            self.insert(self.span(self.pick(stores)).end, f" + {value}")
        else:
            self.around(statement, after=f"{self.extra()}[{_OWN_CELL}] += {value};")

    def extra(self):
        kernel = self.pick([self.function] * (self.function.name == "k"))
        if all(parameter.name != "extra" for parameter in kernel.parameters):
            end = self.unit.expanded.end_before(kernel.parameters[-1].end)
            self.insert(end, ", global int *extra")
        return "extra"

    @_edit(4)
    def add_a_term(self):
        node = self.value()
        old, new, test = self.said(node), self.term(node), self.test(node)
        forms = [f"({old} + {new})", f"{old} + {new}", f"{new} - {old}", f"({old}) * {new}", new]
        self.put(node, self.pick([*forms, f"({test} ? {old} : {new})"]))

    @_edit(2)
    def add_a_test(self):
        node = self.statement("if", *LOOPS).test
        forms = ["{} && {}", "{1} && {0}", "{} || {}", "!({})", "!!({})", "({}) & ({})"]
        self.put(node, self.pick(forms).format(self.said(node), self.test(node)))

    @_edit(4)
    def change_a_word(self):
        start, end = self.span(self.function.body)
        token = self.pick(list(_TOKEN.finditer(self.text, start, end)))
        if (word := token[0]).isdigit():
            n = int(word)
            others = [n + 1, n - 1, n * 2, n // 2, f"{n}u", f"{n}L", f"{n}.5f", f"(-{n})"]
        else:
            others = self.pick([alike for alike in _ALIKE if word in alike])
        self.edits.append(Edit(*token.span(), str(self.pick([o for o in others if o != word]))))

    @_edit(2)
    def use_another_variable(self):
        node = self.pick([n for n in self.nodes if n.kind == "name" and n.variable])
        alike = (v for v in self.visible(node) if v.type.is_address == node.type.is_address)
        self.put(node, self.pick([v for v in alike if v is not node.variable]).name)

    @_edit(1)
    def turn_round(self):
        node = self.pick([n for n in self.nodes if n.kind in ("binary", "assign")])
        (left, right), op = map(self.said, node.children), node.op
        mirrored = op.translate(str.maketrans("<>", "><"))
        opposite = {"<": ">=", ">": "<=", "<=": ">", ">=": "<"}.get(op)
        forms = [
            f"({right}) {mirrored} ({left})",
            *[f"!({left} {opposite} {right})"] * bool(opposite),
        ]
        if node.kind == "assign":
            forms = [f"{left} = {left} {op[:-1]} ({right})", f"{left} = ({right}) {op[:-1]} {left}"]
        self.put(node, self.pick(forms))

    @_edit(1)
    def cast(self):
        node = self.value()
        self.put(node, f"({self.pick([*_TYPES, 'bool'])})({self.said(node)})")

    @_edit(3)
    def change_a_type(self):
        start = self.unit.expanded.token_at(self.function.start).used.start
        words = re.compile(rf"\b({'|'.join(_TYPES)}|size_t)\b")
        found = list(words.finditer(self.text, start, self.span(self.function.body).end))
        word = self.pick(found)
        new = self.pick([*_TYPES, "uint", "uint", f"volatile {word[0]}", f"{word[0]}2"])
        for one in [w for w in found if w[0] == word[0]] if self.maybe(0.2) else [word]:
            self.edits.append(Edit(*one.span(), new))

    @_edit(3)
    def add_an_effect(self):
        node = self.value()
        name = self.tally() if self.maybe(0.7) else self.scalar(node, is_changed=True).name
        forms = ["({1}++, {0})", "({0} + ({1}++ & 1))", "({1} = {0})", "({1} += {0})"]
        if self.maybe(0.25):
            helper = self.fresh("bump")
            self.above(f"int {helper}(int *p) {{ return ++*p < 0; }}")
            forms = [f"({{0}} + {helper}(&{{1}}))"]
        self.put(node, self.pick(forms).format(self.said(node), name))

    @_edit(3)
    def add_a_statement(self):
        at = self.statement()
        changed = [lambda: self.scalar(at, is_changed=True).name, lambda: self.echo(at, ("index",))]
        target = self.pick([*changed, *changed, self.tally])()
        change = self.pick(["++", f" += {self.term(at)}", f" = {self.term(at)}", " *= 2"])
        moved = [f"{v.name}++;" for v in self.visible(at) if v.type.kind == "pointer"]
        others = [*moved[:1], *moved[-1:], "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"]
        line = self.pick(others) if self.maybe(0.2) else f"{target}{change};"
        line = f"if ({self.test(at)}) {line}" if self.maybe(0.3) else line
        self.around(at, *self.pick([(line, ""), ("", line)]))

    @_edit(2)
    def show_a_value(self):
        at = self.statement()
        self.show(self.term(at), at)

    @_edit(3)
    def jump(self):
        at = self.statement()
        is_in_loop = any(node.kind in LOOPS for node in at.ancestors())
        has_result = any(node.kind == "return" and node.children for node in self.nodes)
        leaves = "return 1" if has_result else "return"
        word = self.pick([leaves, *["break", "continue"] * is_in_loop] * 3 + ["goto"])
        if word == "goto":
            label, later = self.fresh("done"), self.statement()
            self.around(self.pick([later] * (later.start > at.end)), after=f"{label}:;")
            word += f" {label}"
        self.around(at, f"if ({self.test(at)}) {word};")

    @_edit(3)
    def enclose(self):
        first = self.action()
        block = first.parent.children if first.parent.kind == "block" else [first]
        last = self.pick([first, self.pick(block[block.index(first) :])])
        turn, test = self.fresh("turn"), self.test(first)
        hidden = self.scalar(first)
        opens, closes = self.pick(
            [
                *[(f"if ({test}) {{", "}")] * 2,
                (f"if ({test}) {{}} else {{", "}"),
                (f"for (int {turn} = 0; {turn} < 2; {turn}++) {{", "}"),
                (f"for (int {turn} = 0; {turn} < ((int){self.term(first)} & 3); {turn}++) {{", "}"),
                ("do {", "} while (0);"),
                (f"switch ((int){self.term(first)} & 3) {{ case 1: break; default:;", "}"),
                (f"{{ {_spelled(hidden.type)} {hidden.name} = 2;", "}"),
                (f"{{ enum {{ {hidden.name} = 2 }};", "}"),
            ]
        )
        self.insert(self.whole(first)[0], f"{opens}\n")
        self.insert(self.whole(last)[1], f"\n{closes}")

    @_edit(2)
    def move_a_statement(self):
        old, at = self.action(), self.statement()
        span = self.whole(self.pick([old] * (old not in at.ancestors())))
        if old is at or self.maybe(0.8):
            self.around(at, after=self.text[slice(*span)])
        if old is not at and self.maybe():
            self.edits.append(Edit(*span, "" if old.parent.kind == "block" else ";"))

    @_edit(3)
    def reshape_a_loop(self):
        loop = self.statement("for")
        first, test, step, body = loop.children
        (start, end), inner = self.whole(loop), self.text[slice(*self.whole(body))]
        first, test, step = (self.said(part).rstrip(";") for part in (first, test, step))
        declared = re.match(r"(\w+) (\w+) = ([^,]+)$", first)
        kind, name, low = self.pick([declared.groups()] if declared else [])
        high = test.partition("<")[2].lstrip("= ")
        forms = [
            f"{first};\nwhile ({test}) {{\n{inner}\n{step};\n}}",
            f"{first};\ndo {{\n{inner}\n{step};\n}} while ({test});",
            f"{first};\nfor (; {test}; {step})\n{inner}",
            f"{kind} {name};\nfor ({name} = {low}; {test}; {step})\n{inner}",
            f"for ({first}; ; {step}) {{\nif (!({test})) break;\n{inner}\n}}",
            f"for ({kind} {name} = {high} - 1; {name} >= {low}; {name}--)\n{inner}",
            f"for ({kind} {name} = {high}; {name}-- > {low};)\n{inner}",
            f"for ({first}; {test}; {name} += {self.pick(['2', '3', self.term(loop)])})\n{inner}",
            f"#pragma unroll\nfor ({first}; {test}; {step})\n{inner}",
        ]
        if self.maybe(0.2):
            other = self.tally()
            forms = [f"for ({first}; {test}; {step}, {other} += {name})\n{inner}"]
            self.edits = [e for e in self.edits if not start < e.start < end]
        text = self.pick(forms)
        self.edits.append(
            Edit(start, end, text if loop.parent.kind == "block" else f"{{\n{text}}}")
        )

    @_edit(2)
    def name_a_value(self):
        at = self.statement()
        node = self.value([n for n in at.walk() if n is not at] or [at])
        name, kind, value = self.fresh("part"), _spelled(node.type), self.said(node)
        forms = [f"{kind} {name} = {value};", f"{kind} {name}; {name} = {value};"]
        self.around(at, self.pick([*forms, f"const {forms[0]}"]))
        self.put(node, name)

    @_edit(3)
    def rename(self):
        declared = [n.variable for n in self.nodes if n.kind == "variable"]
        variable = self.pick(declared + self.function.parameters * (not self.function.is_kernel))
        others = [n.variable.name for n in self.unit.nodes("k") if n.variable]
        name = self.pick(self.invented if self.maybe() else others)
        start, end = self.span(variable)
        own = self.pick(re.split(rf"\b{variable.name}\b", self.text[start:end])[:-1][:1])
        self.edits.append(Edit(start + len(own), start + len(own + variable.name), name))
        self.edits += {Edit(*self.span(use), name) for use in self.uses(variable)}

    @_edit(4)
    def alias(self):
        """Later uses of a variable go through a pointer, a struct, an array or a vector."""
        at = self.statement()
        variable, name = self.some(at), self.fresh("other")
        kind, old = _spelled(variable.type), variable.name
        forms = [
            *[(f"{kind} *{name} = &{old};", f"(*{name})")] * (variable.type.kind != "array") * 2,
            (f"struct {{ {kind} at; }} {name} = {{{old}}};", f"{name}.at"),
            (f"{kind} {name}[2] = {{{old}, {old}}};", f"{name}[1]"),
            (f"{kind} {name} = {old};", name),
        ]
        if variable.type.is_address:
            forms += [(f"{kind}{name} = {old} + 1;", f"({name} - 1)"), ("", f"(({kind}){old})")]
        else:
            forms += [(f"{variable.type.scalar}2 {name} = {old};", f"{name}.y")]
        line, new = self.pick(forms)
        uses = [
            n for n in self.uses(variable) if n.start >= at.start and at.parent in n.ancestors()
        ]
        self.around(at, line or " ")
        chosen = self.pick([uses, [self.pick(uses)]])
        self.edits += {Edit(*self.span(use), new) for use in chosen}

    @_edit(1)
    def respell_an_access(self):
        node = self.pick([n for n in self.nodes if n.kind == "index"])
        forms = ["(*({0} + ({1})))", "({0} + ({1}))[0]", "(&{0}[{1}])[0]", "({0} + 1)[({1}) - 1]"]
        forms += ["vload2(0, {0} + ({1})).x", f"(({_spelled(node.children[0].type)}){{0}})[{{1}}]"]
        self.put(node, self.pick(forms).format(*map(self.said, node.children)))

    @_edit(4)
    def move_to_a_macro(self):
        """Any run of tokens with its brackets paired, so the macro may cut across the syntax."""
        node = self.pick([self.value, self.statement])()
        tokens = list(_TOKEN.finditer(self.text, *self.span(node)))
        tokens = [token for token in tokens if not token[0].startswith("//")]
        if self.maybe(0.4):
            first = tokens.index(self.pick(tokens))
            tokens = tokens[first : first + self.random.randint(1, 6)]
        words, name = [token[0] for token in tokens], self.fresh("PART")
        self.pick([1] * all(words.count(a) == words.count(b) for a, b in ("()", "[]", "{}")))
        body, call = " ".join(words), name
        if self.maybe():
            inner = self.pick([n for n in node.walk() if n.kind in ("name", "binary", "index")])
            given = " ".join(_TOKEN.findall(self.said(inner)))
            body = f" {body} ".replace(f" {given} ", self.pick([" p_ ", " (p_) "]))
            name, call = f"{name}(p_)", f"{name}({self.said(inner)})"
        self.above(f"#define {name} {body}")
        self.edits.append(Edit(tokens[0].start(), tokens[-1].end(), call))

    @_edit(1)
    def define_a_name(self):
        """A constant, or a macro that is named as a variable."""
        node = self.pick([n for n in self.nodes if n.kind == "literal" and n.type.kind == "int"])
        name, at = self.fresh("LIMIT"), self.statement()
        if self.maybe(0.3):
            name = self.scalar(at).name
            self.around(at, f"\n#define {name} ({name} + 1)", f"\n#undef {name}\n" * self.maybe())
        else:
            forms = ["enum {{ {} = {} }};", "constant int {} = {};", "#define {} {} + 0"]
            self.above(self.pick(forms).format(name, self.said(node)))
            self.put(node, name)

    @_edit(3)
    def move_to_a_helper(self):
        node, name = self.pick([self.value, self.action])(), self.fresh("helper")
        uses = [n for n in node.walk() if n.kind == "name" and n.variable in self.visible(node)]
        changed = {n.variable for n in uses if _is_place(n)}
        start, end = self.whole(node) if node.is_statement else self.span(node)
        places = {self.span(n): n.variable.name for n in uses if n.variable in changed}
        edits = [Edit(a - start, b - start, f"(*{old})") for (a, b), old in places.items()]
        body, free = splice(self.text[start:end], edits), {n.variable: 0 for n in uses}
        head = ", ".join(f"{_spelled(v.type)} {'*' * (v in changed)}{v.name}" for v in free)
        given = ", ".join("&" * (v in changed) + v.name for v in free)
        kind, body = ("void", body) if node.is_statement else (node.type.scalar, f"return {body};")
        self.above(f"{kind} {name}({head or 'void'})\n{{\n    {body}\n}}")
        self.edits.append(Edit(start, end, f"{name}({given}){';' * node.is_statement}"))

    @_edit(1)
    def lay_out(self):
        at = self.statement()
        start, end = self.whole(at)
        ahead = len(self.text[:start].rstrip())
        forms = [Edit(end, end, "  // a remark\n"), Edit(ahead, start, " ")]
        forms += [Edit(start, end, f"{{ {self.text[start:end]} }}")]
        if at.parent.kind == "block" and len(at.parent.children) == 1:
            forms += [Edit(*self.span(at.parent), self.text[start:end])] * 3
        self.edits.append(self.pick(forms))
