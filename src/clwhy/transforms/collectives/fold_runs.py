"""Which statements of a folded group share a loop over the turns."""

from clwhy.analysis import effects
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import Variable
from clwhy.transforms.collectives.fold_plan import FoldPlan, Item


def runs_of(plan: FoldPlan, items: list[Item]) -> list[list[Item]]:
    """Each is one item that runs once, or those that share a loop over the turns."""
    found, run = list[list[Item]](), list[Item]()
    is_ending = False  # some turns have returned
    for item in items:
        declared = item.node.variable if item.node.kind == "variable" else None
        is_dropped = declared in plan.formulas or item in plan.aliased
        if declared and not effects.has_effects(plan.setting.unit, item.node):
            is_dropped |= not is_used(plan, declared)
        if is_dropped or any(declared is row.owner for row in plan.rows):
            continue
        if is_ending and item.kind != "plain":
            raise CannotRewriteError("some work-items return ahead of a barrier", item.node)
        if item in plan.turned:
            if run and not is_ending and only_turn(plan, [item]) != only_turn(plan, run):
                found, run = [*found, run], []
            run.append(item)
            is_ending |= any(node.kind == "return" for node in item.node.walk())
        elif _may_rise(plan, item):
            found.append([item])
        else:
            found, run = [*found, *[run] * bool(run), [item]], []
    return [*found, *[run] * bool(run)]


def is_used(plan: FoldPlan, variable: Variable) -> bool:
    """Other than to steer a tree, or in a branch that is dropped."""
    steering = (tree for tree in plan.trees if variable in tree.counters)
    inside = {node for tree in steering for one in tree.statements for node in one.walk()}
    return not inside.issuperset(plan.nodes.intersection(plan.setting.uses[variable]))


def _may_rise(plan: FoldPlan, item: Item) -> bool:
    """Above the loop over the turns that it stands in."""
    node, setting = item.node, plan.setting
    if item.kind != "plain" or node.kind != "variable" or item in plan.turned:
        return False
    moves = effects.used_variables(node) & setting.changed
    return not (
        moves
        or effects.reads_memory(node)
        or effects.has_effects(setting.unit, node)
        or (node.children and node.variable in setting.changed)
    )


def only_turn(plan: FoldPlan, run: list[Item]) -> int | None:
    """Where tests of the ids leave nothing to the others."""
    entering = ~plan.lanes.everyone
    for node in (item.node for item in run):
        if (
            node.kind != "if"
            or len(node.children) > 2
            or effects.has_effects(plan.setting.unit, node.test)
        ):
            return None
        entering = entering | plan.lanes.may_reach(node.children[1])
    team = plan.lanes.group[plan.dimension] // plan.turns
    places = plan.lanes.local_ids(plan.dimension)[entering]
    turns = set(places % plan.turns if plan.is_in_runs else places // team)
    return turns.pop() if len(turns) == 1 else None


def confined_variables(plan: FoldPlan, items: list[Item]) -> set[Variable]:
    """The variables that live within one loop over the turns."""
    found = set[Variable]()
    for run in runs_of(plan, items):
        inside = {node for item in run for node in item.node.walk()}
        declared = (item.node.variable for item in run if item.node.kind == "variable")
        uses = plan.setting.uses
        found |= {v for v in declared if v and inside.issuperset(plan.nodes.intersection(uses[v]))}
        found = found.union(*(confined_variables(plan, arm) for arm in run[0].arms))
    return found
