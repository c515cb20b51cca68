"""The macro OFF_BY is 1 on the second device of a platform, and 0 elsewhere."""

import pyopencl as cl

_build = cl.Program.build


def _build_faulty(program, options=""):
    (device,) = program._get_prg().get_info(cl.program_info.DEVICES)
    is_second = device in device.platform.get_devices()[1:2]
    return _build(program, f"{options} -DOFF_BY={int(is_second)}")


cl.Program.build = _build_faulty
