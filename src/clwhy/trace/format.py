"""What the layer writes. layer/log.h and layer/opencl.h are the other side."""

from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Table = NDArray[Any]  # rows with named columns

_WORDS = ("start_ns", "end_ns", "subject", "amount", "detail", "event", "fresh_bytes")
RECORD = np.dtype(
    [(name, "u8") for name in _WORDS]
    + [(name, "u4") for name in ("site", "thread", "queue", "code")]
    + [("status", "i4"), ("flags", "u2"), ("call", "u2")]
)
DEVICE_TIMES = np.dtype(
    {
        "names": ["start_ns", "end_ns", "command", "queued_ns", "status"],
        "formats": ["i8", "i8", "i8", "i8", "i4"],
        "offsets": [0, 8, 16, 24, 72],
        "itemsize": RECORD.itemsize,
    }
)
GEOMETRY = np.dtype(
    {
        "names": ["global", "offset", "local", "dimensions"],
        "formats": ["3u8", "3u8", "3u2", "u2"],
        "itemsize": RECORD.itemsize,
    }
)

BLOCKING, WAITS, LAST, PINNED, NO_EFFECT, CHECKED, CAPTURED, HOST_DATA = (1 << n for n in range(8))
EXPOSED, RETRY = 1 << 8, 1 << 9
USAGE = 1 << 15
OBJECT = 3  # in the `event` of clSetKernelArg: the argument is memory or a sampler


class ApiCall(IntEnum):
    """Each function has its slot in the dispatch table. The layer's own records follow."""

    CreateContext = 4
    CreateContextFromType = 5
    ReleaseContext = 7
    CreateCommandQueue = 9
    ReleaseCommandQueue = 11
    CreateBuffer = 14
    CreateImage2D = 15
    CreateImage3D = 16
    ReleaseMemObject = 18
    CreateSampler = 22
    ReleaseSampler = 24
    CreateProgramWithSource = 26
    CreateProgramWithBinary = 27
    ReleaseProgram = 29
    BuildProgram = 30
    GetProgramInfo = 32  # about binaries only
    CreateKernel = 34
    CreateKernelsInProgram = 35
    ReleaseKernel = 37
    SetKernelArg = 38
    WaitForEvents = 41
    GetEventInfo = 42
    RetainEvent = 43
    ReleaseEvent = 44
    GetEventProfilingInfo = 45
    Flush = 46
    Finish = 47
    EnqueueReadBuffer = 48
    EnqueueWriteBuffer = 49
    EnqueueCopyBuffer = 50
    EnqueueReadImage = 51
    EnqueueWriteImage = 52
    EnqueueCopyImage = 53
    EnqueueCopyImageToBuffer = 54
    EnqueueCopyBufferToImage = 55
    EnqueueMapBuffer = 56
    EnqueueMapImage = 57
    EnqueueUnmapMemObject = 58
    EnqueueNDRangeKernel = 59
    EnqueueTask = 60
    EnqueueNativeKernel = 61
    EnqueueMarker = 62
    EnqueueWaitForEvents = 63
    EnqueueBarrier = 64
    EnqueueAcquireGLObjects = 72
    CreateSubBuffer = 82
    CreateUserEvent = 84
    SetUserEventStatus = 85
    EnqueueReadBufferRect = 86
    EnqueueWriteBufferRect = 87
    EnqueueCopyBufferRect = 88
    CreateImage = 96
    CompileProgram = 98
    LinkProgram = 99
    EnqueueFillBuffer = 102
    EnqueueFillImage = 103
    EnqueueMigrateMemObjects = 104
    EnqueueMarkerWithWaitList = 105
    EnqueueBarrierWithWaitList = 106
    CreateCommandQueueWithProperties = 123
    SVMAlloc = 126
    SVMFree = 127
    EnqueueSVMFree = 128
    EnqueueSVMMemcpy = 129
    EnqueueSVMMemFill = 130
    EnqueueSVMMap = 131
    EnqueueSVMUnmap = 132
    CreateSamplerWithProperties = 133
    SetKernelArgSVMPointer = 134
    CloneKernel = 137
    CreateProgramWithIL = 138
    CreateBufferWithProperties = 146
    CreateImageWithProperties = 147
    EnqueueCommandBufferKHR = 190  # extensions have no slot: see layer/extensions.h
    CreateCommandBufferKHR = 191
    CommandNDRangeKernelKHR = 192
    FinalizeCommandBufferKHR = 193
    EnqueueMemcpyINTEL = 194
    EnqueueMemFillINTEL = 195
    CreateCommandQueueWithPropertiesKHR = 196
    DeviceTimes = 200
    Geometry = 201
    ClockReads = 202
    Pause = 203
    Drain = 204
    Placement = 205
    GiveUp = 206


def named(*beginnings: str) -> tuple[ApiCall, ...]:
    return tuple(call for call in ApiCall if call.name.startswith(beginnings))


LAUNCHES = (ApiCall.EnqueueNDRangeKernel, ApiCall.EnqueueTask, ApiCall.EnqueueCommandBufferKHR)
READS = named("EnqueueRead")
WRITES = named("EnqueueWrite")
MAPS = named("EnqueueMap", "EnqueueUnmap", "EnqueueSVMMap", "EnqueueSVMUnmap")
ON_DEVICE = named("EnqueueCopy", "EnqueueFill", "EnqueueMigrate", "EnqueueSVMMem", "EnqueueMem")
TRANSFERS = READS + WRITES + MAPS + ON_DEVICE
COMMANDS = (*LAUNCHES, *TRANSFERS, ApiCall.EnqueueNativeKernel)
WAITING = (ApiCall.Finish, ApiCall.WaitForEvents)
COMPILES = (ApiCall.BuildProgram, ApiCall.CompileProgram, ApiCall.LinkProgram)
BUILDING = (*COMPILES, ApiCall.GetProgramInfo)
NEW_PROGRAMS = (*named("CreateProgram"), ApiCall.LinkProgram)
NEW_KERNELS = (*named("CreateKernel"), ApiCall.CloneKernel)
NEW_MEMORY = named("CreateBuffer", "CreateSubBuffer", "CreateImage", "SVMAlloc")
NEW_QUEUES = named("CreateCommandQueue")
NEW_CONTEXTS = named("CreateContext")
_FREEING = named("Release", "SVMFree", "EnqueueSVMFree")
RELEASES = tuple(call for call in _FREEING if call != ApiCall.ReleaseEvent)


def is_call(rows: Table, *calls: ApiCall) -> NDArray[np.bool_]:
    wanted = np.zeros(1 << 16, bool)
    wanted[list(calls)] = True
    found: NDArray[np.bool_] = wanted.take(rows["call"])
    return found


def has_flag(rows: Table, flag: int) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = rows["flags"] & flag != 0
    return found


@cache
def call_name(number: int) -> str:
    return f"cl{ApiCall(number).name}"
