"""Gives an f to the literals that turn single-precision arithmetic into double."""

from clwhy.analysis.doubles import promoting_literals
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.transforms.arithmetic.narrow_doubles import shorten_literals
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.setting import Setting


class NarrowLiterals(Transform, frozen=True):
    def rewrite(self, setting: Setting) -> Applied:
        editor = Editor(setting.unit)
        if not shorten_literals(editor, promoting_literals(setting.unit, setting.kernel.name)):
            raise CannotRewriteError("no literal that promotes a float can be reached")
        return Applied(editor.source(), exactness="approximate", reads_constants=False)
