"""Hosts that follow a fix's printed code, in Python or in C, and hosts that were not changed.

They run in the worker, since a wrong fix may crash. A `Build` says what they need to know.
"""

import ctypes
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyopencl as cl
from traced import LINK_FLAGS, LOADER, PROGRAMS

from clwhy.transforms.host_code import c_code, function_name, python_code
from clwhy.transforms.signature import passed

# PoCL then compiles a kernel once, and not again for each shape of group.
ENVIRONMENT = {
    "POCL_WORK_GROUP_SPECIALIZATION": "0",
    "PYOPENCL_NO_CACHE": "1",
    "PYTHONPATH": str(Path(__file__).parent),
}
_CANARY_BYTES = 4096
_STATE = """NAME_state kept;
void begin(cl_program program) { kept = open_NAME(program); }
void end(void) { close_NAME(&kept); }
"""


class Pasted(NamedTuple):
    language: str
    code: str
    function: str
    kernel: str
    kinds: tuple[str, ...]  # of the arguments
    has_state: bool = False  # for several launches


class Build(NamedTuple):
    text: str
    options: tuple[str, ...]
    kernel: str
    pasted: Pasted | None = None


def builds_of(fix, options=None, language=None):
    """The original and the fixed program. With no language, the host stays as it was."""
    original, pasted = fix.chain.original, None
    options = original.source.options if options is None else tuple(options)
    added = tuple(option for option in fix.source.options if option not in original.source.options)
    if language and fix.needs_host:
        parameters = original.survey.parameters
        code = {"c": c_code, "python": python_code}[language](fix, parameters)
        kinds = tuple(passed(fix.chain, parameter).kind for parameter in parameters)
        pasted = Pasted(
            language,
            code,
            function_name(fix),
            fix.kernel,
            kinds,
            bool(fix.chain.launch_map.scratch or fix.chain.launch_map.views),
        )
    old, new = (source.files[source.path] for source in (original.source, fix.source))
    return Build(old, options, original.name), Build(new, options + added, original.name, pasted)


class Memory:
    """Buffers in the host's own memory, each at the call's alignment and between canaries.

    An image has four floats in a pixel, and four rows.
    """

    def __init__(self, context, arrays, call):
        self.buffers, self.arrays, self._fences = {}, {}, {}
        for name, array in arrays.items():
            if twins := [other for other in self.buffers if {name, other} in call.overlaps]:
                self.buffers[name] = self.buffers[twins[0]]
                continue
            whole = np.full(array.nbytes + 3 * _CANARY_BYTES, 0x7F, np.uint8)
            start = _CANARY_BYTES + -whole.ctypes.data % 1024 + call.alignments.get(name, 0)
            self.arrays[name] = whole[start : start + array.nbytes].view(array.dtype)
            self.arrays[name][:] = array
            self._fences[name] = whole[:start], whole[start + array.nbytes :]
            flags = cl.mem_flags.USE_HOST_PTR
            if name in call.pixels:
                form = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT)
                shape, held = (call.pixels[name] // 4, 4), self.arrays[name]
                self.buffers[name] = cl.create_image(context, flags, form, shape, hostbuf=held)
            else:
                self.buffers[name] = cl.Buffer(context, flags, hostbuf=self.arrays[name])

    def read(self, queue):
        for name, array in self.arrays.items():
            held = self.buffers[name]
            whole = {"origin": (0, 0), "region": held.shape} if isinstance(held, cl.Image) else {}
            cl.enqueue_copy(queue, array, held, **whole)
            assert all((side == 0x7F).all() for side in self._fences[name]), f"around {name}"
        return self.arrays


class Host:
    def __init__(self, queue, build):
        self.queue, pasted = queue, build.pasted
        program = cl.Program(queue.context, build.text).build(list(build.options))
        self._original = getattr(program, build.kernel)
        self.fast = pasted and getattr(program, pasted.kernel, None)
        self._try = pasted and {"c": _in_c, "python": _in_python}[pasted.language](pasted, program)

    def launch(self, launch, arguments):
        """Returns what the printed code launched, if it did."""
        made = self._try and self._try(self.fast, self.queue, launch, arguments)
        if not made:
            sizes = launch.global_size, launch.local_size
            self._original(self.queue, *sizes, *arguments, global_offset=launch.offset)
        return made and _plain(*made)

    def run(self, call, arrays, values):
        """The buffers afterwards, and that launch. Among the values, a buffer is its name."""
        memory = Memory(self.queue.context, arrays, call)
        arguments = [memory.buffers[v] if isinstance(v, str) else v for v in values]
        made = self.launch(call.launch, arguments)
        return memory.read(self.queue), made


def as_launched(call):
    """A package's dispatch, as a host reports it."""
    return call and _plain(call.launch.global_size, call.launch.local_size, call.launch.offset)


def _plain(*arrays):
    return tuple(tuple(array) if any(array or ()) else None for array in arrays)


def _in_python(pasted, program):
    names = {}
    exec(pasted.code, names)
    state = pasted.has_state and names[f"open_{pasted.kernel}"](program)

    def attempt(kernel, queue, launch, arguments):
        made = []

        def noted(*given, **options):
            made.extend([*given[1:3], options["global_offset"]])
            return kernel(*given, **options)

        given = queue, launch.global_size, launch.local_size, *arguments
        if state:
            state.kernels[-1] = noted
        first = state if pasted.has_state else kernel and noted
        return names[pasted.function](first, *given, global_offset=launch.offset) and made

    return attempt


def compile_c(pasted, *flags, compiler=("gcc", "-xc", "-std=c99")):
    """A warning is an error."""
    entry = f"void (*entry)(void) = (void (*)(void)){pasted.function};\n"
    if pasted.has_state:
        entry += _STATE.replace("NAME", pasted.kernel)
    text = f'#include "{PROGRAMS / "pasted.h"}"\n{pasted.code}{entry}'
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-", "-xnone"]
    done = subprocess.run([*compiler, *strict, *flags], input=text, text=True, capture_output=True)
    assert done.returncode == 0, f"{pasted.code}\n{done.stderr}"


def _loaded(pasted, program):
    """The library, and the printed function in it."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/pasted.so"
        compile_c(pasted, "-shared", "-fPIC", "-o", path, LOADER, *LINK_FLAGS)
        library = ctypes.CDLL(path)
    function = ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.c_void_p.in_dll(library, "entry").value)
    if pasted.has_state:
        library.begin(_handle(program))
    return library, function


def _state(library):
    return ctypes.byref(ctypes.c_char.in_dll(library, "kept"))


def _in_c(pasted, program):
    library, function = _loaded(pasted, program)
    launched = (ctypes.c_size_t * 10).in_dll(library, "launched")

    def attempt(kernel, queue, launch, arguments):
        arrays = launch.offset, launch.global_size, launch.local_size
        sizes = [array and (ctypes.c_size_t * len(array))(*array) for array in arrays]
        values = [part for pair in zip(pasted.kinds, arguments, strict=True) for part in _c(*pair)]
        count = len(launch.global_size)
        first = _state(library) if pasted.has_state else _handle(kernel)
        if not function(_handle(queue), first, count, *sizes, *values, 0, None, None):
            return None
        return [launched[at : at + launched[0]] for at in (1, 4, 7)]

    return attempt


def _handle(thing):
    return ctypes.c_void_p(thing and thing.int_ptr)


def _c(kind, value):
    if kind == "memory":
        return [_handle(value)]
    if kind == "local":
        return [ctypes.c_size_t(value.size)]
    if kind == "number":
        return [np.ctypeslib.as_ctypes_type(value.dtype)(value.item())]
    data = bytes(_handle(value)) if isinstance(value, cl.Sampler) else value.tobytes()
    return [ctypes.c_size_t(len(data)), data]


def outcomes(device, original, fixed, runs):
    """For each (call, arrays, values): whether the buffers end alike, and the new launch."""
    old, new, found = Host(device.queue, original), Host(device.queue, fixed), []
    for run in runs:
        (wanted, _), (given, made) = old.run(*run), new.run(*run)
        alike = (
            np.allclose(given[n], a, 100 * np.finfo(a.dtype).eps, 0) for n, a in wanted.items()
        )
        found.append((all(alike), made))
    return found


def launches_by_kind_of_memory(device, build, launch):
    """For a kernel of two buffers and then one of each other kind: what the printed code does."""
    context, host, flags = device.context, Host(device.queue, build), cl.mem_flags
    whole, spare = (cl.Buffer(context, flags.READ_WRITE, 1 << 14) for _ in range(2))
    array = np.zeros(1 << 15, np.uint8)
    start = -array.ctypes.data % 4096

    def in_host(at):
        return cl.Buffer(context, flags.USE_HOST_PTR, hostbuf=array[start + at :][:8192])

    odd, even = in_host(4), in_host(0)
    pairs = {
        "apart": (whole, spare),
        "same": (whole, whole),
        "null": (None, whole),
        "halves": (whole[:4096], whole[4096:]),
        "shifted parts": (whole[:4096], whole[1024:]),
        "part and whole": (whole[4096:], whole),
        "apart in the host": (even, in_host(8192)),
        "shifted in the host": (even, in_host(1024)),
        "part in the host": (even.get_sub_region(4096, 4096), in_host(4096)),
        "halves in the host": (even.get_sub_region(0, 4096), even.get_sub_region(4096, 4096)),
        "misaligned": (whole, odd),
        "part of misaligned": (whole, odd.get_sub_region(1024, 4096)),
    }
    image_format = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT)
    others = [
        cl.LocalMemory(64),
        np.zeros(2, np.int32),
        np.zeros(4, np.float32),
        cl.create_image(context, flags.READ_ONLY, image_format, (4, 4)),
        cl.Sampler(context, False, cl.addressing_mode.CLAMP, cl.filter_mode.NEAREST),
        np.uint32(0),
        np.float32(1),
    ]
    found = {name: bool(host.launch(launch, [*pair, *others])) for name, pair in pairs.items()}
    device.queue.finish()
    return found


def sums_out_of_order(device, build, launch, n):
    """For `k(x, total, n)`: two calls that each wait for an event, released in the other order.

    Then two more on the device's own queue. It returns whether each waited, the sums, how many
    scratch buffers were made, and how many of C's objects are left.
    """
    context, pasted = device.context, build.pasted
    program = cl.Program(context, build.text).build()
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    queue, sizes = (
        cl.CommandQueue(context, properties=unordered),
        (launch.global_size, launch.local_size),
    )
    if pasted.language == "python":
        exec(pasted.code, names := {})
        state, made = names[f"open_{pasted.kernel}"](program), []

        def call(queue, x, total, gate):
            event = names[pasted.function](state, queue, *sizes, x, total, n, wait_for=[gate])
            made.append(state.scratch[0])
            return event
    else:
        library, function = _loaded(pasted, program)

        def call(queue, x, total, gate):
            event, arrays = ctypes.c_void_p(), [(ctypes.c_size_t * 1)(*one) for one in sizes]
            ends = 1, ctypes.byref(_handle(gate)), ctypes.byref(event)
            first = _handle(queue), _state(library), 1, None
            assert function(*first, *arrays, _handle(x), _handle(total), n, *ends)
            return cl.Event.from_int_ptr(event.value, retain=False)

    def started(queue, value):
        flags, gate = cl.mem_flags.COPY_HOST_PTR, cl.UserEvent(context)
        x, total = (cl.Buffer(context, flags, hostbuf=np.full(n, v, "f4")) for v in (value, 0))
        return gate, call(queue, x, total, gate), total, x

    results, complete = [], cl.command_execution_status.COMPLETE
    for own, values in ((queue, (1, 2)), (device.queue, (3, 4))):
        calls = [started(own, value) for value in values]
        waited = [event.command_execution_status != complete for _, event, _, _ in calls]
        for gate, *_ in calls[::-1]:  # PoCL ends neither while one is held, even of plain launches
            gate.set_status(complete)
        for has_waited, (_, event, total, _) in zip(waited, calls, strict=True):
            cl.enqueue_copy(queue, found := np.zeros(n, "f4"), total, wait_for=[event])
            results.append((has_waited, float(found[0])))
    if pasted.language == "python":
        return results, len({id(one) for one in made}), 0
    library.end()
    left, buffers = (ctypes.c_int * 2).in_dll(library, "held")
    return results, buffers, left


def views_of_two_buffers(device, build, launch, count):
    """For `k(a, out)`, a copy: calls that are not waited for, two on each buffer in turn."""
    context, queue, host, n = device.context, device.queue, Host(device.queue, build), launch.items
    sources = [cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * n) for _ in range(2)]
    outputs = [cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * n) for _ in range(count)]
    for value, out in enumerate(outputs):
        source = sources[value // 2 % 2]
        cl.enqueue_fill_buffer(queue, source, np.float32(value), 0, 4 * n)
        assert host.launch(launch, [source, out])
    return [device.read(out, np.float32).min() for out in outputs]


def copies_of_images(device, original, fixed, launch, shapes):
    """For `k(image, out)`: whether the printed code ran, and gave the same, for each shape."""
    context, hosts = device.context, [Host(device.queue, build) for build in (original, fixed)]
    form, found = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT), []
    for width, height in shapes:
        pixels = np.random.default_rng(0).random((height, width, 4), np.float32)
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        image = cl.create_image(context, flags, form, (width, height), hostbuf=pixels)
        outputs = [device.zeros(16 * launch.items) for _ in hosts]
        made = [host.launch(launch, [image, out]) for host, out in zip(hosts, outputs, strict=True)]
        wanted, given = (device.read(out, np.uint32) for out in outputs)
        found.append(bool(made[1]) and np.array_equal(wanted, given))
    return found
