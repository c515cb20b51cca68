"""Passes over whole blocks of trips in which a loop would not end. The loop does the rest.

A block is tested with no branch between its loads, so they are all under way at once. It works on
copies of the loop's variables, which are kept only if no trip of it takes an exit.
"""

from clwhy.transforms.ahead.blocks import has_room, precede
from clwhy.transforms.ahead.early_loads import EarlyLoads
from clwhy.transforms.ahead.searches import SearchLoop
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.printing import nested
from clwhy.transforms.setting import Setting, Site


class SkipBlocks(Transform, frozen=True):
    loop: Site
    depth: int  # trips in a block

    def rewrite(self, setting: Setting) -> Applied:
        search = SearchLoop(EarlyLoads(setting, self.loop))
        scout = search.scout(keeps_state=True)
        room = has_room(search.editor, search.bounds.values(), self.depth)
        kept = [f"{variable.name} = {scout.copies[variable]};" for variable in scout.outer]
        lines = [*scout.declarations(), *search.block(scout, self.depth), *kept]
        head = f"while ({room})" if room else "for (;;)"
        precede(search.editor, search.loop, nested(head, lines, search.indent))
        return Applied(search.editor.source())
