/* A libOpenCL.so.1 that is no loader, as on Mali boards. Its device is BEHIND's, renamed. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "../../../src/clwhy/trace/layer/opencl.h"

#define WORDS(X) X a, X b, X c, X d, X e, X f, X g, X h, X i, X j, X k, X l, X m, X n
#define FORWARD(slot, result, name, parameters) \
    void *own_##name(WORDS(void *)) __asm__(#name); \
    void *own_##name(WORDS(void *)) { return forward(#name, WORDS()); }

static void *forward(const char *name, WORDS(void *)) {
    void *(*function)(WORDS(void *)) = dlsym(dlopen(BEHIND, RTLD_NOW | RTLD_DEEPBIND), name);
    if (!strcmp(name, "clGetDeviceInfo") && (cl_uint)b == CL_DEVICE_NAME && d)
        return snprintf(d, (size_t)c, "Board GPU"), NULL;
    if (!strcmp(name, "clGetExtensionFunctionAddressForPlatform")) { /* it offers core functions */
        void *const *own = *(void ***)a;
        return own[strstr(b, "Queue") ? CALL_clCreateCommandQueueWithProperties
                                      : CALL_clEnqueueNDRangeKernel];
    }
    return function(WORDS());
}

HOOKED_CALLS(FORWARD)
QUERIES(FORWARD)
FORWARD(0, , clGetPlatformIDs, )
FORWARD(0, , clGetDeviceIDs, )
