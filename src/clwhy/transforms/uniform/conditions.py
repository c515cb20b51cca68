"""What a launch must be like, for a value to be shared as it is in this one."""

from clwhy.analysis.builtins import does
from clwhy.analysis.effects import with_callees
from clwhy.analysis.sharing import Quotient, Sharing
from clwhy.analysis.values.loops import CountedLoop
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import Node
from clwhy.transforms.formulas import local_size, number
from clwhy.transforms.preconditions import (
    LIMIT,
    AtMost,
    Dimensions,
    Divisible,
    Equals,
    NoOffset,
    group_is,
)
from clwhy.transforms.setting import Setting
from clwhy.transforms.uniform.cuts import Cut


def require_sharing(setting: Setting, sharing: Sharing, cut: Cut) -> None:
    group = setting.launch.local_size or ()
    if (cut.reduction and not sharing.is_launch_wide) or cut.rows is not None:
        setting.require(Dimensions(setting.dimensions), *group_is(group))
    for source in sorted(cut.sources, key=str):
        if isinstance(source, int) and source >= setting.dimensions:
            setting.require(Dimensions(setting.dimensions))
        elif isinstance(source, int) and source != cut.rows:
            setting.require(Equals(local_size(source), number(1)))
        elif isinstance(source, Quotient):
            _require_quotient(setting, source, source == cut.rows)
    code = [*cut.recipe.code, *(cut.vote.code if cut.vote else ())]
    for recipe in filter(None, (cut.recipe, cut.vote)):
        for guard in (one for some in recipe.tests.values() for one in some):
            _require_one_outcome(setting, guard.test)
    for part in code:
        if sharing.is_launch_wide and any(does(node, "work-item") for node in part.walk()):
            setting.require(NoOffset())
        for node in sharing.quotients.intersection(part.walk()):
            _require_exact(setting, *node.children)
        loaded = {
            owner for a in sharing.accesses(part) if a.space != "local" for owner in a.objects
        }
        if loaded and any(store.space != "local" for store in sharing.stores_before(part)):
            setting.require_no_alias(loaded)
    for access in sorted(cut.recipe.bounded, key=lambda access: access.node.start):
        if not setting.prover.is_in_buffer(access, []):
            raise CannotRewriteError("a load may leave its buffer", access.node)
    for axis in cut.axes:
        most = axis.room * abs(axis.step) if axis.is_known and not axis.is_fixed else None
        _require_loop(setting, axis.loop, most)
    if cut.is_filled and not sharing.is_launch_wide:
        users = [
            n.parent
            for part in code
            for n in part.walk()
            if n.kind == "name" and n.variable is cut.variable
        ]
        if users[1:] or not (users[0] and users[0].parent and users[0].parent.op == "="):
            setting.require(Dimensions(setting.dimensions))  # two must not work on one element
    if cut.dealt:
        _require_loop(setting, cut.dealt, None)


def _require_one_outcome(setting: Setting, test: Node) -> None:
    """It is made twice. Were only one copy contracted, a work-item might find no value."""
    values, operators = [test], set[str]()
    for value in values:
        for node in with_callees(setting.survey, value):
            given = setting.definitions.given.get(node.variable, []) if node.variable else []
            values += [one for one in given if one not in values]
            operators.update(node.op[:1] * (node.type.kind == "float" and node.kind != "name"))
    if "*" in operators and operators & {"+", "-"}:
        raise CannotRewriteError("two copies of this test may round differently", test)


def _require_quotient(setting: Setting, quotient: Quotient, has_rows: bool) -> None:
    width = setting.formula(quotient.divisor)
    setting.require(NoOffset(), AtMost(number(1), width), AtMost(width, number(LIMIT)))
    if has_rows:
        side, value = (setting.launch.local_size or (1,))[0], width.value(setting.call)
        more_rows = -(-(side - 1) // value)
        setting.require(AtMost(number(-(-(side - 1) // more_rows)), width))
    else:
        setting.require(Divisible(width, local_size(0)))


def _require_loop(setting: Setting, loop: CountedLoop, most: int | None) -> None:
    """Its counter must have room for the steps that pass its ends."""
    ends = [setting.formula_if_known(setting.polynomial(end)) for end in (loop.first, loop.bound)]
    distance = setting.formula_if_known(loop.distance(setting.polynomial))
    if distance:
        _require_exact(setting, loop.first, loop.bound)
    elif most is not None:
        raise CannotRewriteError("a host cannot tell how long the loop is", loop.node)
    elif ends[0]:
        _require_exact(setting, loop.first)
    if loop.bound.type.scalar[0] == "u" != loop.counter.type.scalar[0]:  # the test converts it
        setting.require(AtMost(number(0), setting.formula(setting.polynomial(loop.first))))
    if most is not None and distance:
        setting.require(AtMost(distance, number(most)))
    for end in filter(None, ends if distance else ends[:1]):
        if loop.sign > 0:
            setting.require(AtMost(end, number(LIMIT)))
        else:
            setting.require(AtMost(number(-LIMIT), end))


def _require_exact(setting: Setting, *nodes: Node) -> None:
    for node in nodes:
        if not setting.prover.is_exact(node):
            raise CannotRewriteError("an integer may wrap", node)
