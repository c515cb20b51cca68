"""Lets each work-item test several ids, and then work on the few that pass."""

from clwhy.frontend.editor import CannotRewriteError
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.formulas import global_size, number
from clwhy.transforms.ndrange.compact import allow_putting_off
from clwhy.transforms.ndrange.ids import calls_of, renumbered
from clwhy.transforms.ndrange.outline import Outline
from clwhy.transforms.preconditions import Divisible
from clwhy.transforms.printing import UNROLL
from clwhy.transforms.setting import Setting, Site


class Sift(Transform, frozen=True):
    """No work lies between the tests, so their loads are under way together."""

    branch: Site
    count: int

    def rewrite(self, setting: Setting) -> Applied:
        count = self.count
        if count > 32:
            raise CannotRewriteError("the marks do not fit a uint")
        setting.require(Divisible(global_size(0), number(count)))
        outline = Outline(setting, 0)
        sizes = calls_of(setting, "get_global_size", 0)
        outline.texts |= dict.fromkeys(sizes, f"(get_global_size(0) * {count})")
        allow_putting_off(setting, outline, setting.at(self.branch, "if"), 0)
        marks, part = map(outline.editor.fresh, ("marks", "part"))
        which = f"get_global_id(0) + {part} * get_global_size(0)"
        lines = [
            f"// Few items have work, so each work-item tests {count} before it works on any.",
            f"uint {marks} = 0;",
            UNROLL,
            f"for (int {part} = 0; {part} < {count}; {part}++)",
            f"\t{marks} |= (uint){outline.call(which, 'true')} << {part};",
            f"while ({marks}) {{",
            f"\tconst int {part} = 31 - clz({marks});",
            f"\t{marks} ^= 1u << {part};",
            f"\t{outline.call(which, 'false')};",
            "}",
        ]
        shrunk = setting.same_launch.with_size(0, global_size(0) // count)
        return renumbered(setting, outline.source(lines, "bool"), shrunk)
