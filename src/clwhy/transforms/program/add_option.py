"""Builds the program with one more option."""

from msgspec.structs import replace

from clwhy.frontend.editor import CannotRewriteError
from clwhy.transforms.base import Applied, Exactness, Transform
from clwhy.transforms.setting import Setting


class AddOption(Transform, frozen=True):
    option: str
    exactness: Exactness

    reads_operations = False

    def rewrite(self, setting: Setting) -> Applied:
        source, name = setting.program.flat.source, self.option.partition("=")[0]
        if any(option.startswith(name) for option in source.options):
            raise CannotRewriteError("it is built that way already")
        kernels = [function for function in setting.unit.functions.values() if function.is_kernel]
        others = [function for function in kernels if function is not setting.kernel]
        if others and self.exactness != "identical":
            reason = f"the option would also change the results of {others[0].name}"
            raise CannotRewriteError(reason, setting.unit.expanded.location(others[0].name_start))
        source = replace(source, options=(*source.options, self.option))
        return Applied(source, exactness=self.exactness, reads_constants=False)
