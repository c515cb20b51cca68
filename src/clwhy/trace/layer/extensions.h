/* The functions of extensions that the layer follows. Programs get them as pointers. */
#pragma once
#include "opencl.h"

/* X(number in the trace, result, name, parameters, arguments...). These signatures are the same in
 * all versions of cl_khr_command_buffer; those of its other commands changed in 0.9.5. */
#define EXTENSION_CALLS(X) \
    X(190, cl_int, clEnqueueCommandBufferKHR, \
      (cl_uint count, handle *queues, handle buffer, EVENTS), count, queues, buffer, waits, \
      wait_list, event) \
    X(191, handle, clCreateCommandBufferKHR, \
      (cl_uint count, const handle *queues, const void *properties, cl_int *status_out), count, \
      queues, properties, status_out) \
    X(192, cl_int, clCommandNDRangeKernelKHR, \
      (handle buffer, handle queue, const void *properties, handle kernel, cl_uint dimensions, \
       sizes offset, sizes global, sizes local, cl_uint waits, const void *wait_list, \
       void *point, void *command), \
      buffer, queue, properties, kernel, dimensions, offset, global, local, waits, wait_list, \
      point, command) \
    X(193, cl_int, clFinalizeCommandBufferKHR, (handle buffer), buffer) \
    X(194, cl_int, clEnqueueMemcpyINTEL, \
      (handle queue, cl_uint blocking, void *to, const void *from, size_t size, EVENTS), queue, \
      blocking, to, from, size, waits, wait_list, event) \
    X(195, cl_int, clEnqueueMemFillINTEL, \
      (handle queue, void *to, const void *pattern, size_t pattern_size, size_t size, EVENTS), \
      queue, to, pattern, pattern_size, size, waits, wait_list, event) \
    X(196, handle, clCreateCommandQueueWithPropertiesKHR, \
      (handle context, handle device, const cl_ulong *given, cl_int *status_out), context, device, \
      given, status_out)

/* Each hook is handed the driver's function. */
#define UNWRAPPED(...) __VA_ARGS__
#define AS_EXTENSION(number, result, name, parameters, ...) \
    enum { CALL_##name = number }; \
    typedef result(*type_of_##name) parameters; \
    result hook_##name(type_of_##name function, UNWRAPPED parameters);
EXTENSION_CALLS(AS_EXTENSION)
