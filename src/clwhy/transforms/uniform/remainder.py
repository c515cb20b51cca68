"""The code that each work-item still runs itself, once the group provides the shared values."""

from clwhy.analysis.reaching import Definition
from clwhy.analysis.recipes import loop_body
from clwhy.frontend.tree import LOOPS, Node, Variable
from clwhy.transforms.uniform.cuts import Cut
from clwhy.transforms.uniform.finder import CutFinder


class Remainder:
    def __init__(self, finder: CutFinder, spared: set[Cut]):
        """The `spared` cuts are not made."""
        sharing = finder.sharing
        self._sharing, self._reaching, self._finder = sharing, sharing.reaching, finder
        self._spared = spared
        self.cuts: dict[Cut, None] = {}
        self.live: set[Node] = set()  # steps, branches and loops
        self.names: list[Node] = []
        self._pending: list[Node] = []
        reads = ((s, v) for s in self._reaching.before for _, v in self._reaching.reads(s))
        read = {one.step for s, v in reads for one in self._reaching.before[s].get(v, ())}
        for step, written in self._reaching.writes.items():
            if step.kind == "variable":
                is_idle = not sharing.facts.uses.get(step.variable) or not written
            else:
                is_idle = step not in read and step.is_statement
                is_idle &= step.kind not in ("break", "continue") and not _is_in_header(step)
            if is_idle or sharing.has_effects(step):
                self._keep(step)
        while self._pending:
            self._scan(self._pending.pop())

    def _keep(self, step: Node) -> None:
        if step not in self.live and step in self._reaching.before:
            self.live.add(step)
            self._pending.append(step)
            self._keep_around(step)

    def _keep_around(self, node: Node) -> None:
        for control in (n for n in node.ancestors() if n.kind in ("if", *LOOPS)):
            if control not in self.live:
                self.live.add(control)
                header = control.children[:3] if control.kind == "for" else []
                declared = (d for one in header if one.kind == "declare" for d in one.children)
                for step in (*self._sharing.steering(control), *header, *declared):
                    self._keep(step)

    def _take(self, cut: Cut | None) -> bool:
        if cut is None or cut in self._spared:
            return False
        if cut not in self.cuts:
            self.cuts[cut] = None
            self._keep_what_it_reads(cut)
        return True

    def _keep_what_it_reads(self, cut: Cut) -> None:
        """The variables ahead of the group's code, among which an earlier turn has put the rows."""
        at_hand = cut.recipe.at_hand | (cut.vote.at_hand if cut.vote else set())
        for step in self._reaching.before:
            if step.kind == "variable" and step.variable and step.end <= self._sharing.start:
                is_row = cut.rows is not None and "_row" in step.variable.name
                if is_row or step.variable in at_hand:
                    self._keep(step)

    def _scan(self, node: Node, may_cut: bool = True) -> None:
        cut = self._finder.of_expression(node) if may_cut else None
        if self._take(cut) and cut and not cut.has_fallback:
            return
        if node.kind == "name" and node.variable:
            self.names.append(node)
            if any(self._reaching.reads(node)):
                self._supply(node, node.variable)
        for child in node.children:
            self._scan(child, may_cut and cut not in self.cuts and node not in self._finder.waiting)

    def _supply(self, use: Node, variable: Variable) -> None:
        left = set(self._sharing.definitions(use, variable))
        for definition in sorted(left, key=lambda one: -one.step.start):
            if definition not in left:
                continue
            step, statement = definition.step, self._statement_of(definition, use)
            if statement and self._take(self._finder.of_variable(variable, statement)):
                settled = self._reaching.after[statement][variable]
                left -= {one for one in settled if one.step.start < statement.end}
            else:
                self._provide(step, variable)

    def _provide(self, step: Node, variable: Variable) -> None:
        cut = self._finder.of_terms(step)
        if cut is None or cut in self._spared:
            self._keep(step)
        elif cut not in self.cuts:
            self._take(cut)
            self._keep_around(cut.place)
            for definition in self._reaching.after[cut.place][variable]:
                self._provide(definition.step, variable)

    def _statement_of(self, definition: Definition, use: Node) -> Node | None:
        """The one whose end lies on every path from it to the use. None for a plain `=`."""
        step, around = definition.step, set(use.ancestors())
        statement = next(n for n in (step, *step.ancestors()) if n.parent in around or not n.parent)
        is_plain = list(self._reaching.writes[step].values()) == [True]
        if is_plain and (
            step is statement or (step.parent is statement and step.kind == "variable")
        ):
            return None
        is_ahead = statement.end <= use.start and definition.carried not in around
        return (
            statement
            if is_ahead and statement.parent and statement.parent.kind == "block"
            else None
        )


def _is_in_header(step: Node) -> bool:
    return (
        step.parent is not None and step.parent.kind == "for" and step is not loop_body(step.parent)
    )
