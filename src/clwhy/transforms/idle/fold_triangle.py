"""Starts only the ids of a triangle, whose rows are paired so that they fill a rectangle."""

from clwhy.analysis.active.host import ZERO
from clwhy.analysis.active.ids import Level, size_of
from clwhy.analysis.active.triangle import triangle_of
from clwhy.frontend.editor import CannotRewriteError
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.idle.new_ids import NewIds, require_renumbering, returning
from clwhy.transforms.printing import bracketed
from clwhy.transforms.setting import Setting


class FoldTriangle(Transform, frozen=True):
    """A row of the new launch holds one from each end. The middle one has no partner."""

    by_groups: bool = False

    def rewrite(self, setting: Setting) -> Applied:
        level: Level = "get_group_id" if self.by_groups else "get_global_id"
        require_renumbering(setting, level)
        if (found := triangle_of(setting, setting.prover, level)) is None:
            raise CannotRewriteError("the ids that have work are no triangle")
        across, down = found.column.dimension, found.row.dimension
        new = NewIds(setting, found.host, level, (across, down))
        first, last = map(new.pinned, found.rows)
        pair = new.pinned(found.width(first) + found.width(last))
        column, row = new.old(across), new.old(down)
        at_row = new.word(row, size_of(level, down))
        start = found.columns.low.substituted({found.row: at_row})
        width, partner = new.text(found.width(at_row)), new.text(first + last - at_row)
        rows = setting.formula(last - first) // 2 + 1
        half = f"{bracketed(new.text(last - first))} / 2"
        tests = [f"{new.own(across)} >= {new.text(pair)}", f"{new.own(down)} > {half}"]
        offset = f"{new.text(first)} + " * (first != ZERO)
        lines = [
            "// Only a triangle has work. Its rows are started in pairs, one from each end.",
            *returning(tests * (not self.by_groups)),
            f"int {column} = {new.own(across)}, {row} = {offset}{new.own(down)};",
            f"if ({column} >= {width}) {{",
            *(f"\t{line}" for line in returning([f"{row} == {partner}"])),
            f"\t{column} -= {width};",
            f"\t{row} = {partner};",
            "}",
            *[f"{column} += {new.text(start)};"] * (start != ZERO),
        ]
        return new.applied(lines, {across: setting.formula(pair), down: rows})
