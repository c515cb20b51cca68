/* The part of OpenCL's ABI that the layer needs. A test holds it against the Khronos headers. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef int32_t cl_int;
typedef uint32_t cl_uint;
typedef uint64_t cl_ulong;
typedef void *handle; /* any OpenCL object */

enum {
    CL_SUCCESS = 0,
    CL_COMPLETE = 0,
    CL_MEM_OBJECT_ALLOCATION_FAILURE = -4,
    CL_OUT_OF_RESOURCES = -5,
    CL_OUT_OF_HOST_MEMORY = -6,
    CL_PROFILING_INFO_NOT_AVAILABLE = -7,
    CL_BUILD_ERROR = -2,
    CL_BUILD_PROGRAM_FAILURE = -11,
    CL_INVALID_VALUE = -30,
    CL_INVALID_COMMAND_QUEUE = -36,
    CL_INVALID_KERNEL_ARGS = -52,
    CL_INVALID_OPERATION = -59,
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE = 1,
    CL_QUEUE_PROFILING_ENABLE = 2,
    CL_QUEUE_ON_DEVICE = 4,
    CL_MEM_READ_WRITE = 1,
    CL_MEM_READ_ONLY = 4,
    CL_MEM_USE_HOST_PTR = 8,
    CL_MEM_ALLOC_HOST_PTR = 16,
    CL_MEM_COPY_HOST_PTR = 32,
    CL_MEM_HOST_WRITE_ONLY = 128,
    CL_MEM_HOST_READ_ONLY = 256,
    CL_MEM_HOST_NO_ACCESS = 512,
    CL_MAP_READ = 1,
    CL_MAP_WRITE = 2,
    CL_DEVICE_TYPE_CPU = 2,
    CL_PLATFORM_VERSION = 0x0901,
    CL_DEVICE_TYPE = 0x1000,
    CL_DEVICE_MAX_WORK_ITEM_SIZES = 0x1005,
    CL_DEVICE_GLOBAL_MEM_SIZE = 0x101F,
    CL_DEVICE_LOCAL_MEM_SIZE = 0x1023,
    CL_DEVICE_NAME = 0x102B,
    CL_DRIVER_VERSION = 0x102D,
    CL_DEVICE_VERSION = 0x102F,
    CL_DEVICE_EXTENSIONS = 0x1030,
    CL_DEVICE_PLATFORM = 0x1031,
    CL_DEVICE_HOST_UNIFIED_MEMORY = 0x1035,
    CL_DEVICE_PARENT_DEVICE = 0x1042,
    CL_DEVICE_IMAGE_MAX_BUFFER_SIZE = 0x1040,
    CL_CONTEXT_DEVICES = 0x1081,
    CL_QUEUE_CONTEXT = 0x1090,
    CL_QUEUE_DEVICE = 0x1091,
    CL_QUEUE_PROPERTIES = 0x1093,
    CL_QUEUE_PROPERTIES_ARRAY = 0x1098,
    CL_MEM_TYPE = 0x1100,
    CL_MEM_FLAGS = 0x1101,
    CL_MEM_SIZE = 0x1102,
    CL_MEM_HOST_PTR = 0x1103,
    CL_MEM_ASSOCIATED_MEMOBJECT = 0x1107,
    CL_MEM_OFFSET = 0x1108,
    CL_MEM_OBJECT_BUFFER = 0x10F0,
    CL_MEM_OBJECT_IMAGE1D_BUFFER = 0x10F6,
    CL_IMAGE_FORMAT = 0x1110,
    CL_IMAGE_ELEMENT_SIZE = 0x1111,
    CL_IMAGE_WIDTH = 0x1114,
    CL_IMAGE_HEIGHT = 0x1115,
    CL_IMAGE_DEPTH = 0x1116,
    CL_IMAGE_ARRAY_SIZE = 0x1117,
    CL_IMAGE_BUFFER = 0x1118,
    CL_IMAGE_NUM_MIP_LEVELS = 0x1119,
    CL_SAMPLER_NORMALIZED_COORDS = 0x1152,
    CL_SAMPLER_ADDRESSING_MODE = 0x1153,
    CL_SAMPLER_FILTER_MODE = 0x1154,
    CL_PROGRAM_REFERENCE_COUNT = 0x1160,
    CL_PROGRAM_CONTEXT = 0x1161,
    CL_PROGRAM_DEVICES = 0x1163,
    CL_PROGRAM_SOURCE = 0x1164,
    CL_PROGRAM_BINARY_SIZES = 0x1165,
    CL_PROGRAM_BINARIES = 0x1166,
    CL_PROGRAM_IL = 0x1169,
    CL_PROGRAM_BUILD_STATUS = 0x1181,
    CL_PROGRAM_BUILD_OPTIONS = 0x1182,
    CL_PROGRAM_BUILD_LOG = 0x1183,
    CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE = 0x1185,
    CL_KERNEL_FUNCTION_NAME = 0x1190,
    CL_KERNEL_NUM_ARGS = 0x1191,
    CL_KERNEL_PROGRAM = 0x1194,
    CL_KERNEL_WORK_GROUP_SIZE = 0x11B0,
    CL_KERNEL_COMPILE_WORK_GROUP_SIZE = 0x11B1,
    CL_KERNEL_LOCAL_MEM_SIZE = 0x11B2,
    CL_KERNEL_EXEC_INFO_SVM_PTRS = 0x11B6,
    CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM = 0x11B7,
    CL_EVENT_COMMAND_QUEUE = 0x11D0,
    CL_EVENT_COMMAND_TYPE = 0x11D1,
    CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11D3,
    CL_COMMAND_NDRANGE_KERNEL = 0x11F0,
    CL_COMMAND_TASK = 0x11F1,
    CL_COMMAND_READ_BUFFER = 0x11F3,
    CL_COMMAND_WRITE_BUFFER = 0x11F4,
    CL_PROFILING_COMMAND_QUEUED = 0x1280,
    CL_PROFILING_COMMAND_START = 0x1282,
    CL_PROFILING_COMMAND_END = 0x1283,
    CL_PROFILING_COMMAND_COMPLETE = 0x1284,
    CL_LAYER_API_VERSION = 0x4240,
    CL_LAYER_NAME = 0x4241,
    CL_LAYER_API_VERSION_100 = 100,
};

typedef void (*event_callback)(handle, cl_int, void *);
typedef const size_t *sizes; /* one for each dimension */

/* The parameters that many functions end with, and the same as arguments. */
#define EVENTS cl_uint waits, const handle *wait_list, handle *event
#define QUERY cl_uint what, size_t size, void *value, size_t *size_out

#define DISPATCH_SLOTS 149

/* X(slot in the dispatch table, result, name, parameters) */
#define HOOKED_CALLS(X) \
    X(4, handle, clCreateContext, \
      (const void *, cl_uint, const handle *, void *, void *, cl_int *)) \
    X(5, handle, clCreateContextFromType, (const void *, cl_ulong, void *, void *, cl_int *)) \
    X(6, cl_int, clRetainContext, (handle)) \
    X(7, cl_int, clReleaseContext, (handle)) \
    X(9, handle, clCreateCommandQueue, (handle, handle, cl_ulong, cl_int *)) \
    X(10, cl_int, clRetainCommandQueue, (handle)) \
    X(11, cl_int, clReleaseCommandQueue, (handle)) \
    X(12, cl_int, clGetCommandQueueInfo, (handle, QUERY)) \
    X(14, handle, clCreateBuffer, (handle, cl_ulong, size_t, void *, cl_int *)) \
    X(15, handle, clCreateImage2D, \
      (handle, cl_ulong, const void *, size_t, size_t, size_t, void *, cl_int *)) \
    X(16, handle, clCreateImage3D, \
      (handle, cl_ulong, const void *, size_t, size_t, size_t, size_t, size_t, void *, cl_int *)) \
    X(17, cl_int, clRetainMemObject, (handle)) \
    X(18, cl_int, clReleaseMemObject, (handle)) \
    X(22, handle, clCreateSampler, (handle, cl_uint, cl_uint, cl_uint, cl_int *)) \
    X(23, cl_int, clRetainSampler, (handle)) \
    X(24, cl_int, clReleaseSampler, (handle)) \
    X(26, handle, clCreateProgramWithSource, (handle, cl_uint, const char **, sizes, cl_int *)) \
    X(27, handle, clCreateProgramWithBinary, \
      (handle, cl_uint, const handle *, sizes, const char **, cl_int *, cl_int *)) \
    X(28, cl_int, clRetainProgram, (handle)) \
    X(29, cl_int, clReleaseProgram, (handle)) \
    X(30, cl_int, clBuildProgram, (handle, cl_uint, const handle *, const char *, void *, void *)) \
    X(32, cl_int, clGetProgramInfo, (handle, QUERY)) \
    X(33, cl_int, clGetProgramBuildInfo, (handle, handle, QUERY)) \
    X(34, handle, clCreateKernel, (handle, const char *, cl_int *)) \
    X(35, cl_int, clCreateKernelsInProgram, (handle, cl_uint, handle *, cl_uint *)) \
    X(36, cl_int, clRetainKernel, (handle)) \
    X(37, cl_int, clReleaseKernel, (handle)) \
    X(38, cl_int, clSetKernelArg, (handle, cl_uint, size_t, const void *)) \
    X(41, cl_int, clWaitForEvents, (cl_uint, const handle *)) \
    X(42, cl_int, clGetEventInfo, (handle, QUERY)) \
    X(43, cl_int, clRetainEvent, (handle)) \
    X(44, cl_int, clReleaseEvent, (handle)) \
    X(45, cl_int, clGetEventProfilingInfo, (handle, QUERY)) \
    X(46, cl_int, clFlush, (handle)) \
    X(47, cl_int, clFinish, (handle)) \
    X(48, cl_int, clEnqueueReadBuffer, (handle, handle, cl_uint, size_t, size_t, void *, EVENTS)) \
    X(49, cl_int, clEnqueueWriteBuffer, (handle, handle, cl_uint, size_t, size_t, void *, EVENTS)) \
    X(50, cl_int, clEnqueueCopyBuffer, (handle, handle, handle, size_t, size_t, size_t, EVENTS)) \
    X(51, cl_int, clEnqueueReadImage, \
      (handle, handle, cl_uint, sizes, sizes, size_t, size_t, void *, EVENTS)) \
    X(52, cl_int, clEnqueueWriteImage, \
      (handle, handle, cl_uint, sizes, sizes, size_t, size_t, void *, EVENTS)) \
    X(53, cl_int, clEnqueueCopyImage, (handle, handle, handle, sizes, sizes, sizes, EVENTS)) \
    X(54, cl_int, clEnqueueCopyImageToBuffer, \
      (handle, handle, handle, sizes, sizes, size_t, EVENTS)) \
    X(55, cl_int, clEnqueueCopyBufferToImage, \
      (handle, handle, handle, size_t, sizes, sizes, EVENTS)) \
    X(56, void *, clEnqueueMapBuffer, \
      (handle, handle, cl_uint, cl_ulong, size_t, size_t, EVENTS, cl_int *)) \
    X(57, void *, clEnqueueMapImage, \
      (handle, handle, cl_uint, cl_ulong, sizes, sizes, size_t *, size_t *, EVENTS, cl_int *)) \
    X(58, cl_int, clEnqueueUnmapMemObject, (handle, handle, void *, EVENTS)) \
    X(59, cl_int, clEnqueueNDRangeKernel, (handle, handle, cl_uint, sizes, sizes, sizes, EVENTS)) \
    X(60, cl_int, clEnqueueTask, (handle, handle, EVENTS)) \
    X(61, cl_int, clEnqueueNativeKernel, \
      (handle, void *, void *, size_t, cl_uint, const handle *, const void **, EVENTS)) \
    X(62, cl_int, clEnqueueMarker, (handle, handle *)) \
    X(63, cl_int, clEnqueueWaitForEvents, (handle, cl_uint, const handle *)) \
    X(64, cl_int, clEnqueueBarrier, (handle)) \
    X(65, void *, clGetExtensionFunctionAddress, (const char *)) \
    X(72, cl_int, clEnqueueAcquireGLObjects, (handle, cl_uint, const handle *, EVENTS)) \
    X(81, cl_int, clSetEventCallback, (handle, cl_int, event_callback, void *)) \
    X(82, handle, clCreateSubBuffer, (handle, cl_ulong, cl_uint, const void *, cl_int *)) \
    X(84, handle, clCreateUserEvent, (handle, cl_int *)) \
    X(85, cl_int, clSetUserEventStatus, (handle, cl_int)) \
    X(86, cl_int, clEnqueueReadBufferRect, \
      (handle, handle, cl_uint, sizes, sizes, sizes, size_t, size_t, size_t, size_t, void *, \
       EVENTS)) \
    X(87, cl_int, clEnqueueWriteBufferRect, \
      (handle, handle, cl_uint, sizes, sizes, sizes, size_t, size_t, size_t, size_t, void *, \
       EVENTS)) \
    X(88, cl_int, clEnqueueCopyBufferRect, \
      (handle, handle, handle, sizes, sizes, sizes, size_t, size_t, size_t, size_t, EVENTS)) \
    X(96, handle, clCreateImage, (handle, cl_ulong, const void *, const void *, void *, cl_int *)) \
    X(98, cl_int, clCompileProgram, \
      (handle, cl_uint, const handle *, const char *, cl_uint, const handle *, const char **, \
       void *, void *)) \
    X(99, handle, clLinkProgram, \
      (handle, cl_uint, const handle *, const char *, cl_uint, const handle *, void *, void *, \
       cl_int *)) \
    X(102, cl_int, clEnqueueFillBuffer, \
      (handle, handle, const void *, size_t, size_t, size_t, EVENTS)) \
    X(103, cl_int, clEnqueueFillImage, (handle, handle, const void *, sizes, sizes, EVENTS)) \
    X(104, cl_int, clEnqueueMigrateMemObjects, \
      (handle, cl_uint, const handle *, cl_ulong, EVENTS)) \
    X(105, cl_int, clEnqueueMarkerWithWaitList, (handle, EVENTS)) \
    X(106, cl_int, clEnqueueBarrierWithWaitList, (handle, EVENTS)) \
    X(107, void *, clGetExtensionFunctionAddressForPlatform, (handle, const char *)) \
    X(123, handle, clCreateCommandQueueWithProperties, \
      (handle, handle, const cl_ulong *, cl_int *)) \
    X(124, handle, clCreatePipe, (handle, cl_ulong, cl_uint, cl_uint, const void *, cl_int *)) \
    X(126, void *, clSVMAlloc, (handle, cl_ulong, size_t, cl_uint)) \
    X(127, void, clSVMFree, (handle, void *)) \
    X(128, cl_int, clEnqueueSVMFree, (handle, cl_uint, void **, void *, void *, EVENTS)) \
    X(129, cl_int, clEnqueueSVMMemcpy, (handle, cl_uint, void *, const void *, size_t, EVENTS)) \
    X(130, cl_int, clEnqueueSVMMemFill, (handle, void *, const void *, size_t, size_t, EVENTS)) \
    X(131, cl_int, clEnqueueSVMMap, (handle, cl_uint, cl_ulong, void *, size_t, EVENTS)) \
    X(132, cl_int, clEnqueueSVMUnmap, (handle, void *, EVENTS)) \
    X(133, handle, clCreateSamplerWithProperties, (handle, const cl_ulong *, cl_int *)) \
    X(134, cl_int, clSetKernelArgSVMPointer, (handle, cl_uint, const void *)) \
    X(135, cl_int, clSetKernelExecInfo, (handle, cl_uint, size_t, const void *)) \
    X(137, handle, clCloneKernel, (handle, cl_int *)) \
    X(138, handle, clCreateProgramWithIL, (handle, const void *, size_t, cl_int *)) \
    X(145, cl_int, clSetProgramSpecializationConstant, (handle, cl_uint, size_t, const void *)) \
    X(146, handle, clCreateBufferWithProperties, \
      (handle, const cl_ulong *, cl_ulong, size_t, void *, cl_int *)) \
    X(147, handle, clCreateImageWithProperties, \
      (handle, const cl_ulong *, cl_ulong, const void *, const void *, void *, cl_int *))

#define QUERIES(X) \
    X(1, cl_int, clGetPlatformInfo, (handle, QUERY)) \
    X(3, cl_int, clGetDeviceInfo, (handle, QUERY)) \
    X(8, cl_int, clGetContextInfo, (handle, QUERY)) \
    X(20, cl_int, clGetMemObjectInfo, (handle, QUERY)) \
    X(21, cl_int, clGetImageInfo, (handle, QUERY)) \
    X(25, cl_int, clGetSamplerInfo, (handle, QUERY)) \
    X(39, cl_int, clGetKernelInfo, (handle, QUERY)) \
    X(40, cl_int, clGetKernelWorkGroupInfo, (handle, handle, QUERY)) \
    X(73, cl_int, clEnqueueReleaseGLObjects, (handle, cl_uint, const handle *, EVENTS)) \
    X(83, cl_int, clSetMemObjectDestructorCallback, (handle, void *, void *)) \
    X(120, cl_int, clEnqueueAcquireEGLObjectsKHR, (handle, cl_uint, const handle *, EVENTS)) \
    X(121, cl_int, clEnqueueReleaseEGLObjectsKHR, (handle, cl_uint, const handle *, EVENTS)) \
    X(139, cl_int, clEnqueueSVMMigrateMem, \
      (handle, cl_uint, const void **, sizes, cl_ulong, EVENTS))

#define AS_MEMBER(slot, result, name, parameters) result(*name) parameters;
#define AS_PROTOTYPE(slot, result, name, parameters) result hook_##name parameters;
#define AS_NUMBER(slot, result, name, parameters) CALL_##name = slot,

/* The next layer, or the driver. */
extern struct driver {
    HOOKED_CALLS(AS_MEMBER) QUERIES(AS_MEMBER)
} driver;

HOOKED_CALLS(AS_PROTOTYPE)
enum { HOOKED_CALLS(AS_NUMBER) };

/* Reads one property into a variable. */
#define ASK(function, object, what, variable) \
    driver.function(object, what, sizeof(variable), &(variable), NULL)
