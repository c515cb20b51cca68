"""Writes the body of a folded group: loops over the turns, and its trees anew."""

import math
import re

from clwhy.analysis import effects
from clwhy.analysis.accesses import memory_type
from clwhy.analysis.jumps import stays_within
from clwhy.analysis.lanes import Lanes
from clwhy.analysis.lockstep import Lockstep
from clwhy.analysis.paths import Guard, conjuncts
from clwhy.analysis.together import barrier_for, fenced
from clwhy.analysis.trees import CellRow, Tree
from clwhy.analysis.values.loops import loops_around
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import JUMPS, LOOPS, Node, Variable
from clwhy.transforms.collectives.fold_plan import FoldPlan, Item, all_items
from clwhy.transforms.collectives.fold_runs import confined_variables, is_used, only_turn, runs_of
from clwhy.transforms.collectives.group_functions import linear_local_id
from clwhy.transforms.collectives.rewritten import Rewriter
from clwhy.transforms.formulas import number
from clwhy.transforms.memory.group_frame import local_keyword
from clwhy.transforms.ndrange import ids
from clwhy.transforms.printing import BARRIER, UNROLL, nested
from clwhy.transforms.stages.writing import sized_names
from clwhy.transforms.written_types import declaration, type_of


class FoldWriter:
    def __init__(self, plan: FoldPlan):
        self._plan, self._setting = plan, plan.setting
        self._editor = editor = Editor(plan.setting.unit)
        editor.confine_names(plan.setting.kernel)
        self._out = Rewriter(editor, plan.setting.body)
        self._side = plan.lanes.group[plan.dimension]
        self._group = list(plan.lanes.group)
        self._team = self._group[plan.dimension] = self._side // plan.turns
        self._turn, self._gap = editor.fresh("turn"), editor.fresh("gap")
        self._seat, self._slot = editor.fresh("seat"), editor.fresh("slot")
        self._is_flat = math.prod(self._group) == self._team
        self._slot = self._seat if self._is_flat else self._slot
        self.local_bytes = dict.fromkeys(
            (r.owner.name for r in plan.rows if r.owner.is_parameter), number(4)
        )
        self._cells: dict[CellRow, str] = {}
        self._registers: dict[CellRow, str] = {}
        self._arrays = set[Variable]()  # with an element for each turn
        self._copies: dict[Variable, str] = {}  # the names of those that stand for arguments
        self._visible: dict[str, Variable] = {p.name: p for p in plan.setting.parameters}

    def written(self) -> Editor:
        plan, editor, body = self._plan, self._editor, self._setting.body
        if re.search(
            r"(?m)^\s*#\s*(define|undef|include)", editor.written(editor.span(body.start, body.end))
        ):
            raise CannotRewriteError("a preprocessor directive is in the way", body)
        lines = self._opening()
        self._arrays = plan.varying - plan.formulas.keys() - confined_variables(plan, plan.items)
        resized = {one.name for one in [*self._arrays, *(row.owner for row in plan.rows)]}
        for name in sorted(resized & sized_names(self._setting.unit, body)):
            raise CannotRewriteError(f"the size of {name} would change, and the code asks it", body)
        for parameter in (one for one in self._setting.parameters if one in self._arrays):
            lines += self._copies_of(parameter)
        lines += self._lines(plan.items, is_top=True)
        text = "".join(f"\n{self._out.step}{line}".rstrip(" \t") for line in lines)
        editor.replace_range(body.start, body.end, f"{{{text}\n}}")
        ids.free_group(self._setting, editor)
        return editor

    def _opening(self) -> list[str]:
        plan, unit, count = self._plan, self._setting.unit, math.prod(self._group)
        lines = [f"// Each work-item takes the turns of {plan.turns} of the former {self._side}."]
        registers = []
        for row in plan.rows:
            base = next(node for node in row.example.walk() if node.variable)
            ctype, is_first = (
                type_of(unit, row.example.children[0].variable or row.owner),
                row.owner.name not in self._cells.values(),
            )
            is_same = row.example.type.size == memory_type(row.owner).size
            if row.owner.is_parameter and is_first and is_same:
                self._cells[row] = row.owner.name
                self.local_bytes[row.owner.name] = number(count * row.example.type.size)
            else:
                is_free = is_first and not row.owner.is_parameter
                self._cells[row] = (
                    row.owner.name if is_free else self._editor.fresh(f"{base.op}_cells")
                )
                lines.append(f"{local_keyword(self._setting)} {ctype} {self._cells[row]}[{count}];")
            self._registers[row] = self._editor.fresh(f"my_{base.op}")
            registers.append(f"{ctype} {self._registers[row]}[{plan.turns}];")
        # A compiler that knows the seat's range decides most tests of the ids.
        has_loops = any(item.arms and item.node.kind in LOOPS for item in all_items(plan.items))
        seat = f"get_local_id({plan.dimension})" + f" % {self._team}" * (
            has_loops or not plan.trees
        )
        lines += [*registers, f"const uint {self._seat} = {seat};"]
        if plan.rows and not self._is_flat:
            lines.append(f"const uint {self._slot} = {linear_local_id(self._group)};")
        return lines

    def _copies_of(self, parameter: Variable) -> list[str]:
        """Each turn changes its own."""
        self._copies[parameter] = name = self._editor.fresh(f"my_{parameter.name}")
        spelled = self._declared(parameter, "[]").removesuffix(f"{parameter.name}[]")
        copy = [f"{name}[{self._turn}] = {parameter.name};"]
        declared = f"{spelled}{name}[{self._plan.turns}];"
        return [declared, UNROLL, *nested(self._each_turn, copy, self._out.step)]

    @property
    def _each_turn(self) -> str:
        return f"for (uint {self._turn} = 0; {self._turn} < {self._plan.turns}; {self._turn}++)"

    def _view(self, turn: str | int) -> None:
        """From here on, code is written as that turn sees it."""
        plan, d, texts = self._plan, self._plan.dimension, self._out.texts
        scaled = f"{self._seat} * {plan.turns}" if plan.is_in_runs else self._seat
        times = 1 if plan.is_in_runs else self._team
        added = turn * times if isinstance(turn, int) else turn + f" * {times}" * (times > 1)
        place = f"{added} + {scaled}" if added else scaled
        meanings = {
            "get_local_id": place,
            "get_global_id": f"get_group_id({d}) * {self._side} + {place}",
            "get_local_size": str(self._side),
            "get_global_size": f"get_num_groups({d}) * {self._side}",
        }
        for call in (call for call in plan.calls if call.op in meanings):
            text, user = meanings[call.op], call.parent
            is_narrowed = (
                user is not None
                and user.kind in ("convert", "cast")
                and user.type.size <= 4
                and user.type.kind == "int"
            )
            user = user.parent if user and user.kind == "convert" else user
            is_alone = user is not None and user.kind in ("variable", "index")
            is_alone &= not self._setting.unit.expanded.token_at(call.start).is_from_macro
            text = text if is_alone or " " not in text else f"({text})"
            is_wide = "global" in call.op
            texts[call] = text if is_wide or is_alone or is_narrowed else f"(size_t){text}"
        for variable in self._arrays:
            name = self._copies.get(variable, variable.name)
            texts |= dict.fromkeys(self._setting.uses[variable], f"{name}[{turn}]")
        texts |= {node: f"{self._registers[row]}[{turn}]" for node, row in plan.own.items()}
        for node, (row, tree) in plan.roots.items():
            others = [at for at in range(3) if at != d] if plan.is_along_one(tree) else []
            texts[node] = f"{self._cells[row]}[{linear_local_id(self._group, others)}]"
        for node, rows in plan.picks.items():
            *earlier, (_, last) = rows.items()
            tests = "".join(
                f"{place} == {lane} ? {self._cells[row]}[0] : " for lane, row in earlier
            )
            texts[node] = f"({tests}{self._cells[last]}[0])"

    def _lines(self, items: list[Item], is_top: bool = False) -> list[str]:
        lines, outer, runs = list[str](), dict(self._visible), runs_of(self._plan, items)
        for variable in (item.node.variable for item in items if item.node.kind == "variable"):
            if variable and self._visible.setdefault(variable.name, variable) is not variable:
                raise CannotRewriteError(f"two variables have the name {variable.name}")
        trees = [None, *(run[0].tree for run in runs), None]
        for position, run in enumerate(runs):
            item, before, after = run[0], trees[position], trees[position + 2]
            self._view(0)
            if item.kind == "barrier" and (before or after) and fenced(item.node) == {"local"}:
                continue
            if any(one in self._plan.turned for one in run):
                lines += self._turns(run, is_last=is_top and run is runs[-1])
                continue
            if item.tree or item.kind == "nest":
                lines += self._out.comments_above(item.node)
                lines += self._tree(item.tree) if item.tree else self._nest(item)
            else:
                lines += self._remarked(item.node)
        self._visible = outer
        return lines

    def _remarked(self, node: Node) -> list[str]:
        whole = node.parent if node.kind == "variable" and node.parent else node
        lines, is_first = self._statement(node), whole is node or whole.children[0] is node
        if not (lines and is_first):
            return lines
        return self._out.remarked(whole, None if whole is node else lines)

    def _statement(self, node: Node) -> list[str]:
        variable, out = node.variable if node.kind == "variable" else None, self._out
        if not (variable and node.parent):
            return out.lines(node)
        if variable in self._arrays:
            if node.children and node.children[0].kind == "list" and not variable.type.is_number:
                raise CannotRewriteError(f"each turn would need its own {variable.name}", node)
            return [
                f"{variable.name}[{self._turn}] = {out.text(value)};" for value in node.children
            ]
        if len(node.parent.children) == 1:
            return out.lines(node.parent)
        value = "".join(f" = {out.text(value)}" for value in node.children)
        return [f"{self._declared(variable)}{value};"]

    def _declared(self, variable: Variable, turns: str = "") -> str:
        unit, ctype, sides = self._setting.unit, variable.type, ""
        while ctype.kind == "array" and ctype.element:
            sides, ctype = f"{sides}[{ctype.size // ctype.stride}]", ctype.element
        if ctype.kind == "pointer":
            if sides or not (ctype.element and not ctype.element.is_address):
                raise CannotRewriteError(f"{variable.name} cannot be declared again")
            return declaration(unit, variable) + turns
        space = {"local": f"{local_keyword(self._setting)} ", "constant": "__constant "}
        const = "const " * (ctype.const and not turns)
        spelled = f"{space.get(variable.type.space, const)}{type_of(unit, variable)}"
        return f"{spelled} {variable.name}{turns}{sides}"

    def _formulas(self, used: set[Variable]) -> list[str]:
        plan, needed = self._plan, set(used)
        for variable, node in reversed(plan.formulas.items()):
            needed |= plan.variables(node) if variable in needed else set()
        chosen = (node for variable, node in plan.formulas.items() if variable in needed)
        return [line for node in chosen for line in self._statement(node)]

    def _turns(self, run: list[Item], is_last: bool) -> list[str]:
        plan, out, nodes = self._plan, self._out, [item.node for item in run]
        only = only_turn(plan, run)
        self._view(self._turn if only is None else only)
        for node in nodes:
            for jump in (
                one for one in node.walk() if one.kind in JUMPS and not stays_within(one, node)
            ):
                inner = set(jump.ancestors()).difference(node.ancestors())
                if (
                    jump.kind != "return"
                    or not is_last
                    or any(o.kind in (*LOOPS, "switch") for o in inner)
                ):
                    raise CannotRewriteError("one turn would leave for all", jump)
                out.texts[jump] = "continue;" if only is None else "return;"
        arrays = (n.variable for n in nodes if n.kind == "variable" and n.variable in self._arrays)
        lines = [f"{self._declared(v, f'[{plan.turns}]')};" for v in arrays if v]
        body = [line for node in nodes for line in self._remarked(node)]
        if not body:
            return lines
        while not body[0].strip():
            lines, body = ["", *lines], body[1:]
        formulas = self._formulas(set().union(*map(plan.variables, nodes)))
        if only is not None:
            return (
                ["{", *(out.step + line for line in [*formulas, *body]), "}"] if formulas else body
            )
        return [*lines, UNROLL, *nested(self._each_turn, [*formulas, *body], out.step)]

    def _nest(self, item: Item) -> list[str]:
        """All work-items take the same way past a barrier, so the first turn speaks for all."""
        plan, out, node = self._plan, self._out, item.node
        for head in item.heads:
            is_own = effects.set_variables(head) and plan.asks_id(head)
            stores = any(a.stores for a in effects.accesses_in(self._setting.survey, head))
            moves = plan.variables(head) & plan.varying and effects.set_variables(head)
            if is_own or stores or moves or plan.variables(head) & plan.formulas.keys():
                raise CannotRewriteError("the way to a barrier is worked out from the ids", head)
        for variable in effects.declared_variables(node.children[0]) if node.kind == "for" else ():
            if variable.name in self._visible:
                raise CannotRewriteError(f"two variables have the name {variable.name}")
        arms = [self._lines(arm) for arm in item.arms]
        self._view(0)
        if not item.heads or (node.parent and node.kind not in ("if", *LOOPS)):
            return ["{", *(out.step + line for line in arms[0]), "}"]
        return [*[UNROLL] * self._is_short(node), *out.around(node, arms)]

    def _is_short(self, loop: Node) -> bool:
        """Unrolled, the tests of the ids in each turn become constants."""
        lanes = Lanes(self._setting.survey, self._plan.lanes.group)
        is_outer = any(node.kind in LOOPS for node in loop.children[-1].walk())
        return loop.kind in LOOPS and not is_outer and Lockstep(lanes).skim(loop)

    def _tree(self, tree: Tree) -> list[str]:
        plan, step, gap, turn = self._plan, self._out.step, self._gap, self._turn
        is_line = plan.is_along_one(tree)
        width = self._team if is_line else math.prod(self._group)
        place = self._seat if is_line else self._slot
        below = math.prod(self._group[: plan.dimension]) if is_line else 1

        def levels(count: int) -> str:
            if plan.is_in_runs:
                return f"for (uint {gap} = 1; {gap} < {count}; {gap} *= 2)"
            return f"for (uint {gap} = {count // 2}; {gap} > 0; {gap} /= 2)"

        # With bounds that depend on the gap, a compiler may leave the arrays in memory.
        head, takes_part = f"{turn} < {plan.turns // 2}; {turn}++", f"{turn} < {gap}"
        if plan.is_in_runs:
            head, takes_part = f"{turn} < {plan.turns}; {turn} += 2", f"{turn} % (2 * {gap}) == 0"
        combined = self._combined(tree, True, f"{turn} + {gap}")
        chosen = nested(f"if ({takes_part})", combined, step)
        inner = [UNROLL, *nested(f"for (uint {turn} = 0; {head})", chosen, step)]
        declared = (n for one in tree.statements if one.kind == "declare" for n in one.children)
        lines = [
            f"{self._declared(n.variable)};"
            for n in declared
            if n.variable and is_used(plan, n.variable)
        ]
        lines += [UNROLL, *nested(levels(plan.turns), inner, step)]
        earlier = plan.trees[: plan.trees.index(tree)]
        if loops_around(tree.statements[0]) or any(set(t.rows) & set(tree.rows) for t in earlier):
            lines.append(BARRIER)  # the last root may still be read
        lines += [
            f"{self._cells[row]}[{self._slot}] = {self._registers[row]}[0];" for row in tree.rows
        ]
        lines.append(barrier_for(tree.fences))
        other = f"{self._slot} + {gap}" + f" * {below}" * (below > 1)
        test = f"{place} % (2 * {gap}) == 0" if plan.is_in_runs else f"{place} < {gap}"
        level = nested(f"if ({test})", self._combined(tree, False, other), step)
        return [*lines, *(nested(levels(width), [*level, BARRIER], step) if width > 1 else ())]

    def _combined(self, tree: Tree, is_in_registers: bool, given: str) -> list[str]:
        """One step, on a work-item's own turns or on the team's cells."""
        plan, out, level = self._plan, self._out, tree.level
        self._view(self._turn if is_in_registers else 0)
        names, kept = (
            (self._registers, self._turn) if is_in_registers else (self._cells, self._slot)
        )
        for node, (row, stays) in level.cells.items():
            out.texts[node] = f"{names[row]}[{kept if stays else given}]"
        lines = self._formulas(level.variables)
        nearer = plan.turns if plan.is_in_runs else (1 << len(tree.bits)) // plan.turns
        for counter, least in tree.strides.items():
            times = least * (nearer if is_in_registers != plan.is_in_runs else 1)
            value = self._gap + f" * {times}" * (times != 1)
            lines.append(f"const {type_of(self._setting.unit, counter)} {counter.name} = {value};")
        for action in level.actions:
            if tests := action.open_tests:
                whole = action.statement.test
                out.texts.pop(whole, None)
                if len(tests) < len(conjuncts(Guard(whole, True))):
                    out.texts[whole] = out.all_of(tests)
            lines += self._statement(action.statement)
        return lines
