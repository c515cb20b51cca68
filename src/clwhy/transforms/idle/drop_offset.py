"""Writes a launch's offset into the kernel, for the transforms that need a launch without one."""

import dataclasses

from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.formulas import global_offset, number
from clwhy.transforms.idle.new_ids import as_sum, as_type_of
from clwhy.transforms.ndrange import ids
from clwhy.transforms.preconditions import Dimensions, Equals
from clwhy.transforms.setting import Setting


class DropOffset(Transform, frozen=True):
    reads_operations = False

    def rewrite(self, setting: Setting) -> Applied:
        origin, dimensions = setting.launch.origin, range(setting.dimensions)
        if not any(origin):
            raise CannotRewriteError("the launch has no offset")
        setting.require(Dimensions(setting.dimensions))
        setting.require(*(Equals(global_offset(d), number(origin[d])) for d in dimensions))
        editor, texts = Editor(setting.unit), {}
        for call, d in ids.id_calls(setting).items():
            if origin[d] and call.op == "get_global_id":
                texts[call] = as_sum(f"get_global_id({d}) + {origin[d]}", call)
            elif origin[d] and call.op == "get_global_offset":
                texts[call] = as_type_of(str(origin[d]), call)
        ids.replace_all(setting, editor, texts)
        zeros = (number(0),) * setting.dimensions
        launch_map = dataclasses.replace(setting.same_launch, offset=zeros)
        return Applied(editor.source(), launch_map, reads_constants=False)
