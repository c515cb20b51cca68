"""An earlier launch whose work-items each stand in for one of the kernel's, with its ids."""

from collections.abc import Collection, Iterable
from typing import Literal

from clwhy.analysis.builtins import does
from clwhy.analysis.effects import with_callees
from clwhy.analysis.paths import Guard, conjuncts
from clwhy.analysis.values.polynomial import Symbol, WorkItem
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.formulas import Formula, global_size, local_size, number
from clwhy.transforms.ndrange.ids import as_global, id_calls, item
from clwhy.transforms.preconditions import Dimensions, Divisible, Equals, NoOffset
from clwhy.transforms.setting import Setting
from clwhy.transforms.stages.lead_in import Branch, way_back

# Who gets to the loop: any work-item, the first of each group, or the first of the launch.
Who = Literal["all", "leaders", "first"]


class Deputies:
    """The earlier launch has the kernel's dimensions, and one more for those who share a loop."""

    def __init__(self, setting: Setting, loop: Node):
        self._setting, self.dimension = setting, setting.dimensions
        if self.dimension > 2:
            raise CannotRewriteError("all three dimensions are in use")
        picked: set[Who] = set()
        self.settled: list[Node] = []  # the tests that say no more than who
        for one in way_back(setting, loop) if self.dimension == 1 else ():
            parts = conjuncts(Guard(one.test, one.holds)) if isinstance(one, Branch) else []
            for who in filter(None, map(self._picked, parts)):
                picked.add(who)
                self.settled += [one.test] if isinstance(one, Branch) and len(parts) == 1 else []
        self.who: Who = "first" if "first" in picked else "leaders" if picked else "all"
        self.pinned: dict[Symbol, int] = {}  # what the guard has made a constant
        self.declarations: dict[str, str] = {}

    @property
    def sizes(self) -> list[Formula]:
        if self.who == "all":
            return [global_size(d) for d in range(self.dimension)]
        return [global_size(0) // local_size(0) if self.who == "leaders" else number(1)]

    @property
    def count(self) -> int:
        launch = self._setting.launch
        return {"all": launch.items, "leaders": launch.groups, "first": 1}[self.who]

    def slot(self, part: str, is_earlier: bool) -> str:
        """Where in a buffer a work-item has its element of one part."""
        if self.who == "first":
            return part
        if self.who == "leaders" and not is_earlier:
            return f"{part} * get_num_groups(0) + get_group_id(0)"
        if self.dimension == 2:
            part = f"({part} * get_global_size(1) + get_global_id(1))"
        return f"{part} * get_global_size(0) + get_global_id(0)"

    def texts(
        self, editor: Editor, code: Iterable[Node], gone: Collection[Node]
    ) -> dict[Node, str]:
        """For the code's calls of get_local_id and its kin. They may need `declarations`."""
        setting, found = self._setting, {}
        setting.require(Dimensions(self.dimension), NoOffset())
        if self.who == "leaders":
            setting.require(Divisible(global_size(0), local_size(0)))
        calls, names = id_calls(setting), dict[tuple[str, int], str]()
        for part in code:
            own = set(part.walk())
            for call in with_callees(setting.survey, part):
                if does(call, "query") and call not in calls and not does(call, "image"):
                    raise CannotRewriteError(f"the code calls {call.op}", call)
                value = (
                    self._value(call.op, calls[call])
                    if call in calls and call not in gone
                    else None
                )
                if value is None:
                    continue
                if call not in own:
                    raise CannotRewriteError(f"a helper calls {call.op}", call)
                if (key := (call.op, calls[call])) not in names:
                    axis = f"_{'xyz'[key[1]]}" * (self.dimension > 1 or key[1] > 0)
                    names[key] = editor.fresh(call.op.removeprefix("get_") + axis)
                    self.declarations[names[key]] = value
                found[call] = names[key]
        return found

    def _value(self, function: str, d: int) -> str | None:
        """None: the call gives the same in the earlier launch."""
        setting, own = self._setting, f"get_global_id({d})"
        if function == "get_global_offset":
            return None
        if d >= self.dimension:
            return "0" if function.endswith("_id") else "1"
        if self.who == "first" and function.endswith("_id"):
            return "0"
        if self.who == "all" and function.startswith("get_global"):
            return None
        if self.who == "leaders" and function in ("get_local_id", "get_group_id", "get_num_groups"):
            return {"get_local_id": "0", "get_group_id": own}.get(function, "get_global_size(0)")
        if self.who == "first" and function != "get_local_size":
            setting.require(Equals(global_size(0), number(setting.sizes[0])))
            if function == "get_global_size":
                return str(setting.sizes[0])
        assert setting.launch.local_size
        side = setting.launch.local_size[d]
        setting.require(
            Equals(local_size(d), number(side)), Divisible(global_size(d), number(side))
        )
        self.pinned[WorkItem("get_local_size", d)] = side
        return {
            "get_local_size": str(side),
            "get_local_id": f"{own} % {side}",
            "get_group_id": f"{own} / {side}",
            "get_num_groups": str(setting.launch.groups)
            if self.who == "first"
            else f"get_global_size({d}) / {side}",
            "get_global_id": f"{own} * {side}",
            "get_global_size": f"get_global_size({d}) * {side}",
        }[function]

    def _picked(self, guard: Guard) -> Who | None:
        """By a test of an id against 0."""
        test, value = guard.test, None
        if test.kind == "binary" and test.op == ("==" if guard.holds else "!="):
            left, right = test.children
            value = left if right.value == 0 else right if left.value == 0 else None
        elif not guard.holds:
            value = test.children[0] if test.op == ">" and test.children[1].value == 0 else test
        if value is None or value.type.kind != "int":
            return None
        setting = self._setting
        read = setting.polynomial(value)
        is_local = read == item("get_local_id", 0)
        if (is_local or as_global(read) == item("get_global_id", 0)) and setting.prover.is_exact(
            value
        ):
            return "leaders" if is_local else "first"
        return None
