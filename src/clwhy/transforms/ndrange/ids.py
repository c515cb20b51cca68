"""How a kernel learns which work-item it is, and how to tell it something else.

OpenCL gives the work-items of a kernel without barriers no order. So any rewrite that hands each
id to exactly one work-item keeps the result of a kernel that has no race.
"""

import re
from collections.abc import Collection, Iterable, Mapping

from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import does
from clwhy.analysis.effects import accesses_in, declared_variables, synchronises
from clwhy.analysis.group_use import group_use
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.loops import counted_loops
from clwhy.analysis.values.polynomial import Polynomial, Symbol, WorkItem
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.records.source import Source
from clwhy.transforms.base import Applied
from clwhy.transforms.formulas import argument, global_size, number
from clwhy.transforms.launch_map import LaunchMap
from clwhy.transforms.preconditions import Equals, NoOffset
from clwhy.transforms.printing import printed
from clwhy.transforms.setting import Setting

_OF_GROUPS = ("get_local_id", "get_local_size", "get_group_id", "get_num_groups")
_BY_DIMENSION = (*_OF_GROUPS, "get_global_id", "get_global_size", "get_global_offset")
_REQUIRED_GROUP = re.compile(
    r"__attribute__ \( \( reqd_work_group_size \((?:[^()]|\([^()]*\))*\) \) \)"
)
_FAR = 128  # bytes: a cache line for each lane is as bad as it gets


def item(function: str, dimension: int) -> Polynomial:
    return Polynomial.of(WorkItem(function, dimension))


def id_calls(facts: Facts) -> dict[Node, int]:
    """The calls of get_global_id and its kin, each with its dimension."""
    found = {}
    for node in facts.nodes:
        if does(node, "work-item") and node.op not in _BY_DIMENSION:
            raise CannotRewriteError(f"the kernel calls {node.op}", node)
        if node.kind == "call" and node.op in _BY_DIMENSION:
            dimension = node.children[0].value
            if dimension not in (0, 1, 2):
                raise CannotRewriteError(f"{node.op} is asked for a dimension that varies", node)
            found[node] = int(dimension)
    return found


def calls_of(facts: Facts, function: str, dimension: int) -> list[Node]:
    return [call for call, d in id_calls(facts).items() if (call.op, d) == (function, dimension)]


def as_global(value: Polynomial) -> Polynomial:
    """With `group * size + local id` read as the global id. That holds without an offset."""
    return value.substituted(
        {
            WorkItem("get_local_id", d): item("get_global_id", d)
            - item("get_group_id", d) * item("get_local_size", d)
            for d in range(3)
        }
    )


def distance(facts: Facts, stride: Polynomial | None) -> int:
    """A stride in bytes, as far as it matters. One that is unknown counts as far."""
    known = stride.substituted(facts.known).constant if stride else None
    return _FAR if known is None else min(abs(known), _FAR)


def neighbours_distance(facts: Facts, access: Access, dimension: int) -> int:
    """Between the places that adjacent work-items reach, in the first turn of each loop."""
    offset = facts.offset(access)
    if offset is None:
        return _FAR
    for loop in counted_loops(access.node.ancestors()):
        offset = offset.substituted({loop.counter: facts.polynomial(loop.first)})
    if any(isinstance(s, Variable) and s not in facts.kernel.parameters for s in offset.symbols):
        return _FAR
    return distance(facts, as_global(offset).coefficient(WorkItem("get_global_id", dimension)))


def spellings(facts: Facts, value: Polynomial) -> list[Node]:
    """The expressions that compute the value, other than by naming or converting another."""
    return [
        node
        for node in facts.nodes
        if node.kind in ("call", "binary")
        and node.type.kind == "int"
        and as_global(facts.polynomial(node)) == value
        and not any(as_global(facts.polynomial(child)) == value for child in node.children)
    ]


def escapes(facts: Facts, hidden: Collection[Symbol], replaced: Collection[Node] = ()) -> bool:
    """Whether the symbols have any effect, other than through the replaced expressions."""
    inside = _with_feeders(facts, replaced)
    tainted = {node for node in facts.nodes if node not in inside and _reads(node, hidden)}
    pending = list(tainted)
    while pending:
        node = pending.pop()
        if not as_global(facts.polynomial(node)).symbols.intersection(hidden):
            continue
        if not facts.sees_through(node):
            return True
        fresh = set(_consumers(facts, node)) - tainted - inside
        tainted |= fresh
        pending += fresh
    return False


def _with_feeders(facts: Facts, nodes: Iterable[Node]) -> set[Node]:
    """Their parts, and those of the declarations that serve nothing else."""
    found = {part for node in nodes for part in node.walk()}
    for node in reversed(facts.nodes) if found else ():
        uses = facts.uses[node.variable] if node.kind == "variable" else []
        if uses and found.issuperset(uses) and _is_pure(facts, node):
            found |= set(node.walk())
    return found


def _reads(node: Node, hidden: Collection[Symbol]) -> bool:
    if node.kind == "call" and node.op in _BY_DIMENSION:
        name = "get_global_id" if node.op == "get_local_id" else node.op
        dimension = int(node.children[0].value or 0)
        return WorkItem(node.op, dimension) in hidden or WorkItem(name, dimension) in hidden
    return node.kind == "name" and node.variable in hidden


def _consumers(facts: Facts, node: Node) -> list[Node]:
    if holder := facts.definitions.holder(node):
        return facts.uses[holder]
    return [node.parent] if node.parent and node.parent.kind != "assign" else []


def require_lone_items(facts: Setting) -> None:
    """Each work-item must work by itself, and know nothing of its group."""
    require_no_cooperation(facts)
    reads = group_reads(facts)
    if uses_groups(facts):
        raise CannotRewriteError("the kernel reads its group's ids or size", reads[0])
    if reads:
        facts.require(NoOffset())  # only then do they spell the global id


def require_no_cooperation(facts: Setting) -> None:
    survey = facts.survey
    waits = (n for n in facts.body.walk() if n.kind == "call" and synchronises(survey, n))
    shares = (access.node for access in survey.accesses if access.space == "local")
    if at := next(waits, None) or next(shares, None):
        raise CannotRewriteError("the work-items of a group cooperate", at)
    if at := next((node for node in survey.unseen if not does(node, "image")), None):
        raise CannotRewriteError("the kernel has effects that cannot be followed", at)
    if at := next((n for n in facts.nodes if does(n, "print")), None):
        raise CannotRewriteError("the kernel prints", at)
    for access in survey.accesses:
        listens = not access.node.is_statement if access.atomic else access.operand_type.volatile
        if listens:
            raise CannotRewriteError(
                "the work-items talk to each other through memory", access.node
            )


def require_any_group(facts: Setting) -> None:
    """The result must not depend on the shape of the groups."""
    use = group_use(facts.program, facts.kernel.name)
    if "reqd_work_group_size" in facts.unit.text[facts.kernel.start : facts.body.start]:
        raise CannotRewriteError("the kernel fixes its group with reqd_work_group_size")
    if use == "cooperation":
        raise CannotRewriteError("the work-items of a group cooperate")
    if use == "ids" and uses_groups(facts):
        raise CannotRewriteError("the kernel reads its group's ids or size", group_reads(facts)[0])


def free_group(facts: Facts, editor: Editor) -> None:
    """Takes reqd_work_group_size off the kernel, for a change that gives it another group."""
    text, kernel = facts.unit.text, facts.kernel
    if "reqd_work_group_size" in text[kernel.start : facts.body.start]:
        if (found := _REQUIRED_GROUP.search(text, kernel.start, facts.body.start)) is None:
            raise CannotRewriteError("the kernel fixes its group with reqd_work_group_size")
        editor.replace_range(*found.span(), "")


def require_any_lane_order(facts: Facts) -> None:
    """The result must not depend on which work-items of a group share a wave."""
    has_assembly = any(node.kind == "other" for node in facts.survey.unseen)
    if has_assembly or any(does(node, "sub-group") for node in facts.nodes):
        raise CannotRewriteError("the kernel depends on which work-items share a wave")
    if at := next((n for n in facts.nodes if does(n, "in-id-order")), None):
        raise CannotRewriteError(f"{at.op} depends on the order of a group's work-items", at)
    for access in facts.survey.accesses:
        if access.space == "local" and access.operand_type.volatile and not access.atomic:
            raise CannotRewriteError(
                "the kernel counts on a wave's lanes keeping in step", access.node
            )


def group_reads(facts: Facts) -> list[Node]:
    return [call for call in id_calls(facts) if call.op in _OF_GROUPS]


def uses_groups(facts: Facts) -> bool:
    """Other than to spell out the global id."""
    hidden = {WorkItem(name, d) for name in _OF_GROUPS for d in range(3)}
    return bool(group_reads(facts)) and escapes(facts, hidden)


def global_id_reads(facts: Setting, dimension: int) -> list[Node]:
    """All the places from which the kernel learns its id along one dimension."""
    facts.require(NoOffset())
    reads = spellings(facts, item("get_global_id", dimension))
    reads = [node for node in reads if not set(reads).intersection(node.ancestors())]
    if escapes(facts, [WorkItem("get_global_id", dimension)], reads):
        raise CannotRewriteError("the id is put together piece by piece")
    return reads


def renumbered(facts: Facts, source: Source, launch_map: LaunchMap) -> Applied:
    """For any group. Only where ids are spelled through groups did the proof read arithmetic."""
    return Applied(source, launch_map.with_group(None), reads_constants=bool(group_reads(facts)))


def require_own_code(facts: Facts, nodes: Iterable[Node]) -> None:
    """A change to code that another kernel runs too would break that kernel."""
    shared = facts.unit.other_kernels_reach(facts.kernel.name)
    for node in nodes:
        if facts.unit.function_of(node) in shared:
            raise CannotRewriteError("another kernel runs the same code", node)


def renumbering(facts: Facts, order: Mapping[int, int]) -> dict[Node, str]:
    """The new text of each call whose dimension moves."""
    moved = {call: order[d] for call, d in id_calls(facts).items() if order.get(d, d) != d}
    return {call: f"{call.op}({dimension})" for call, dimension in moved.items()}


def replace_all(
    facts: Facts, editor: Editor, texts: Mapping[Node, str], added: Iterable[str] = ()
) -> None:
    """Also drops the declarations that only the replaced code used, unless `added` code does."""
    require_own_code(facts, texts)
    dropped = orphans(facts, texts, added)
    for declaration in dropped:
        editor.remove(declaration)
    covered = {*texts, *dropped}
    for node, text in texts.items():
        if not covered.intersection(node.ancestors()):
            editor.replace(node, text)


def orphans(facts: Facts, texts: Mapping[Node, str], added: Iterable[str]) -> list[Node]:
    """A variable that the new text names stays, and so does all that it needs."""
    idle = _with_feeders(facts, texts)
    words = set(re.findall(r"\w+", " ".join([*texts.values(), *added])))
    found = []
    for node in reversed(facts.nodes):
        if node.kind != "declare" or not idle.intersection(node.children):
            continue
        is_named = any(c.variable and c.variable.name in words for c in node.children)
        in_block = node.parent is not None and node.parent.kind == "block"
        if in_block and not is_named and idle.issuperset(node.children):
            found.append(node)
        else:
            words |= {part.op for part in node.walk() if part.kind == "name"}
    return found


def _is_pure(facts: Facts, node: Node) -> bool:
    acts = any(part.changes_operand or part.op in facts.unit.functions for part in node.walk())
    return not acts and not any(access.stores for access in accesses_in(facts.survey, node))


def typed(text: str, place: Node) -> str:
    """A size_t, cast to the type of what it replaces unless it gives an index or a variable."""
    consumer = place.parent
    if place.type.scalar == "ulong" or (consumer and consumer.kind in ("index", "variable")):
        return text
    return f"({place.type.scalar})({text})"


def operand(editor: Editor, node: Node, texts: Mapping[Node, str]) -> str:
    """Its text with the replacements made, safe beside any operator."""
    text = printed(editor, node, texts.get)
    return text if re.fullmatch(r"\w+(\(\w*\))?", text) and _is_tight(node) else f"({text})"


def _is_tight(node: Node) -> bool:
    """A macro without brackets may hide a sum behind one word."""
    return node.bare.kind in ("literal", "name", "call")


def size_argument(setting: Setting, dimension: int, may_be_named: bool = True) -> str:
    """What stands for the old global size in new code: an argument that holds it, or the number."""
    size = setting.sizes[dimension]
    holders = [parameter.name for parameter, value in setting.numbers.items() if value == size]
    hidden = {variable.name for variable in declared_variables(setting.body)}
    is_named = may_be_named and len(holders) == 1 and holders[0] not in hidden
    holder = argument(holders[0]) if is_named else number(size)
    setting.require(Equals(global_size(dimension), holder))
    return str(holder)
