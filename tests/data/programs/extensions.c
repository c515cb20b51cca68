/* Works through extensions' pointers. Argument: "buffer", "memory" or "queue". Exits with 77
 * without them. */
#include "../../../src/clwhy/trace/layer/extensions.h"
#include "common.h"

#define FETCHED(name) ((type_of_##name)fetched(#name))

static void *fetched(const char *name) {
    handle platform;
    CHECK(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
    void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
    if (!function)
        exit(77);
    return function;
}

static void run_command_buffer(void) {
    handle program = build(""), in = filled(4096), out = filled(4096);
    handle kernels[] = {bound(program, "derive", in, out, LONG_TURNS / 4),
                        bound(program, "advance", in, out, LONG_TURNS / 4)};
    size_t items = 4096, group = 64;
    handle buffer = FETCHED(clCreateCommandBufferKHR)(1, &queue, NULL, NULL);
    for (int at = 0; at < 4; at++)
        CHECK(FETCHED(clCommandNDRangeKernelKHR)(buffer, NULL, NULL, kernels[at > 0], 1, NULL,
                                                 &items, &group, 0, NULL, NULL, NULL));
    CHECK(FETCHED(clFinalizeCommandBufferKHR)(buffer));
    for (int round = 0; round < 10; round++) {
        CHECK(FETCHED(clEnqueueCommandBufferKHR)(0, NULL, buffer, NO_EVENTS)); /* HERE */
        CHECK(clFinish(queue));
        host_work(5); /* PoCL lets go of the buffer only after the wait has ended */
    }
    print_result(out);
}

static void move_unified_memory(void) {
    void *(*allocate)(handle, handle, const void *, size_t, cl_uint, cl_int *);
    allocate = fetched("clDeviceMemAllocINTEL");
    float host[1024], one = 1, *memory = allocate(context, device, NULL, sizeof host, 0, NULL);
    CHECK(FETCHED(clEnqueueMemFillINTEL)(queue, memory, &one, sizeof one, sizeof host, NO_EVENTS));
    CHECK(FETCHED(clEnqueueMemcpyINTEL)(queue, 1, host, memory, sizeof host, NO_EVENTS));
    printf("%g\n", host[1023]);
}

static void launch_through_pointers(void) {
    queue = FETCHED(clCreateCommandQueueWithPropertiesKHR)(context, device, NULL, NULL);
    typeof(clEnqueueNDRangeKernel) *enqueue = fetched("clEnqueueNDRangeKernel");
    handle out = filled(64), kernel = bound(build(""), "advance", filled(64), out, 1);
    CHECK(enqueue(queue, kernel, 1, NULL, (size_t[]){64}, NULL, NO_EVENTS));
    print_result(out);
}

int main(int argc, char **argv) {
    open_device(argc, argv);
    if (!strcmp(argv[1], "buffer"))
        run_command_buffer();
    else if (!strcmp(argv[1], "memory"))
        move_unified_memory();
    else
        launch_through_pointers();
}
