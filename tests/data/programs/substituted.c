/* Launches k(x, total, n) of a file, in the way that the first argument names; prints each total.
 *
 * Arguments: WAY FILE [OPTIONS]
 */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"

#define N 4096
#define WAY(name) if (!strcmp(way, name))

static const size_t group = 8;
static int values[N];
static handle x;

static handle counted(int start) {
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof start, &start, NULL);
}

static handle kernel_of(handle program, handle total, int n) {
    return bound(program, "k", x, total, n);
}

static cl_int sum(handle on, handle kernel, EVENTS) {
    return clEnqueueNDRangeKernel(on, kernel, 1, NULL, &group, &group, waits, wait_list, event);
}

static void show(handle total) {
    int value;
    CHECK(clEnqueueReadBuffer(queue, total, 1, 0, sizeof value, &value, NO_EVENTS));
    printf("%d\n", value);
}

static void once(handle program, int n) {
    handle total = counted(n), kernel = kernel_of(program, total, n);
    CHECK(sum(queue, kernel, NO_EVENTS));
    CHECK(clReleaseKernel(kernel));
    show(total);
    CHECK(clReleaseMemObject(total));
}

static handle from_binary(handle program) {
    size_t size;
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    const char *binary = malloc(size);
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    CHECK(clReleaseProgram(program));
    program = clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, NULL);
    CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    return program;
}

static handle linked(const char *options) {
    handle part = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(clCompileProgram(part, 0, NULL, options, 0, NULL, NULL, NULL, NULL));
    handle program = clLinkProgram(context, 0, NULL, NULL, 1, &part, NULL, NULL, NULL);
    CHECK(clReleaseProgram(part));
    return program;
}

static void errors(handle program, handle kernel, handle total) {
    size_t odd = 12, huge = 1 << 20, zero = 0;
    handle bare = clCreateKernel(program, "k", NULL);
    handle alien = clCreateUserEvent(clCreateContext(NULL, 1, &device, NULL, NULL, NULL), NULL);
    clSetUserEventStatus(alien, CL_COMPLETE);
    CHECK(clReleaseKernel(kernel_of(program, total, N))); /* its spare has all arguments */
    handle half = clCreateKernel(program, "k", NULL);
    SET(half, 0, x);
    printf("%d ", sum(queue, bare, NO_EVENTS));
    printf("%d ", sum(queue, half, NO_EVENTS));
    printf("%d ", clSetKernelArg(half, 3, sizeof x, &x));
    printf("%d ", sum(queue, kernel, 1, &alien, NULL));
    printf("%d ", clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &odd, &group, NO_EVENTS));
    printf("%d ", clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &huge, &huge, NO_EVENTS));
    printf("%d ", clEnqueueNDRangeKernel(queue, kernel, 0, NULL, &group, &group, NO_EVENTS));
    printf("%d\n", clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &zero, &group, NO_EVENTS));
    clReleaseKernel(bare), clReleaseKernel(half);
}

static void *share(void *kernel) {
    handle own = clCreateCommandQueue(context, device, 0, NULL);
    for (int round = 0; round < 50; round++)
        CHECK(sum(own, kernel, NO_EVENTS));
    CHECK(clFinish(own));
    CHECK(clReleaseCommandQueue(own));
    return NULL;
}

/* Each launch has another n, so scratch that two of them shared would spoil a total. */
static void crowd(handle kernel, cl_ulong properties, int count) {
    handle queues[6], totals[24], gate = clCreateUserEvent(context, NULL);
    for (int at = 0; at < count; at++)
        queues[at] = clCreateCommandQueue(context, device, properties, NULL);
    for (int at = 0, n = N; at < 24; at++, n -= 100) {
        totals[at] = counted(0);
        SET(kernel, 1, totals[at]);
        SET(kernel, 2, n);
        CHECK(sum(queues[at % count], kernel, 1, &gate, NULL));
    }
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    for (int at = 0; at < count; at++)
        CHECK(clFinish(queues[at]) || clReleaseCommandQueue(queues[at]));
    for (int at = 0; at < 24; at++)
        show(totals[at]), clReleaseMemObject(totals[at]);
}

/* Launches of one group and of two. Between them buffers go, and others get their addresses. */
static void turns(handle kernel) {
    for (int round = 0, n = N; round < 24; round++, n -= 100) {
        size_t items = round % 3 == 2 ? group : 2 * group;
        handle total = counted(round), used = round < 14 || round % 2 ? kernel : clCloneKernel(kernel, NULL);
        SET(used, 1, total);
        if (round % 3 != 2) /* else the original needs the one that the fix last got */
            SET(kernel, 2, n);
        CHECK(clSetKernelArg(used, 3, sizeof n, &n) == CL_SUCCESS);
        CHECK(clEnqueueNDRangeKernel(queue, used, 1, NULL, &items, &group, NO_EVENTS));
        show(total);
        CHECK(clReleaseMemObject(total) || (used != kernel && clReleaseKernel(used)));
    }
}

static _Atomic cl_ulong started;

static cl_ulong time_of(handle event, cl_uint what) {
    cl_ulong time;
    CHECK(clGetEventProfilingInfo(event, what, sizeof time, &time, NULL));
    return time;
}

static void note_start(handle event, cl_int status, void *data) {
    started = time_of(event, CL_PROFILING_COMMAND_START);
}

/* The second event is asked in a callback, after its release. */
static void timed(handle kernel) {
    handle on = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL), event;
    CHECK(sum(on, kernel, 0, NULL, &event) || clFinish(on));
    fprintf(stderr, "event %llu %llu\n", time_of(event, CL_PROFILING_COMMAND_START),
            time_of(event, CL_PROFILING_COMMAND_END));
    handle gate = clCreateUserEvent(context, NULL);
    CHECK(sum(on, kernel, 1, &gate, &event));
    CHECK(clSetEventCallback(event, CL_COMPLETE, note_start, NULL) || clReleaseEvent(event));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE) || clFinish(on));
    while (!started)
        host_work(1);
    fprintf(stderr, "event %llu 0\n", started);
    CHECK(clReleaseCommandQueue(on));
}

static handle parts[256];

/* The context gets two parts of the device, and the queue the second. */
static void part_device(void) {
    enum { PARTITION_EQUALLY = 0x1086 };
    CHECK(clCreateSubDevices(device, (intptr_t[]){PARTITION_EQUALLY, 1, 0}, 256, parts, NULL));
    CHECK(clReleaseCommandQueue(queue) || clReleaseContext(context));
    context = clCreateContext(NULL, 2, parts, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, parts[1], 0, NULL);
}

static atomic_int has_launched;

static void launch_in_callback(handle event, cl_int status, void *kernel) {
    CHECK(sum(queue, kernel, NO_EVENTS));
    has_launched = 1;
}

int main(int argc, char **argv) {
    const char *way = argv[1], *options = argc > 3 ? argv[3] : NULL;
    setbuf(stdout, NULL);
    source = calloc(1 << 16, 1);
    fread((char *)source, 1, 1 << 16, fopen(argv[2], "r"));
    for (int at = 0; at < N; at++)
        values[at] = at % 97;
    open_device(argc, argv);
    WAY("devices") part_device();
    x = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
    handle program = strcmp(way, "linked") ? build(options) : linked(options), event;
    WAY("binary") program = from_binary(program);
    handle total = counted(0), kernel = kernel_of(program, total, N);
    WAY("errors") errors(program, kernel, total);
    WAY("anew") for (int n = 1; n <= 20; n++) once(program, n * 100);
    WAY("same") for (int round = 0, n = N; round < 99; round++) {
        SET(kernel, 0, x);
        SET(kernel, 2, n);
        CHECK(sum(queue, kernel, NO_EVENTS));
    }
    WAY("turns") turns(kernel);
    WAY("counting") for (int n = 1; n <= 50; n++) {
        SET(kernel, 2, n);
        CHECK(sum(queue, kernel, NO_EVENTS));
    }
    WAY("wrapped") for (int n = 1; n <= 20; n++) { /* C++ copies the queue; the kernels leak */
        CHECK(clRetainCommandQueue(queue) || sum(queue, kernel_of(program, total, N), NO_EVENTS));
        CHECK(clReleaseCommandQueue(queue));
    }
    WAY("rebuilt") for (int round = 0; round < 2; round++) {
        CHECK(clReleaseKernel(kernel) || clReleaseProgram(program));
        kernel = kernel_of(program = build(options), total, N);
    }
    WAY("late") CHECK(clReleaseContext(context));
    WAY("clone") {
        handle clone = clCloneKernel(kernel, NULL);
        SET(kernel, 2, values[50]);
        CHECK(sum(queue, clone, NO_EVENTS) || clReleaseKernel(clone));
    }
    WAY("task") {
        cl_uint type;
        CHECK(clEnqueueTask(queue, kernel, 0, NULL, &event));
        CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL));
        CHECK(type != CL_COMMAND_TASK && type != CL_COMMAND_TASK - 1); /* as PoCL has it */
    }
    WAY("shared") {
        int *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, sizeof values, 0);
        CHECK(clEnqueueSVMMemFill(queue, shared, &values[3], 4, sizeof values, NO_EVENTS));
        CHECK(clSetKernelArgSVMPointer(kernel, 0, shared) || sum(queue, kernel, NO_EVENTS));
        SET(kernel, 0, x);
    }
    WAY("threads") {
        pthread_t threads[3];
        for (int at = 0; at < 3; at++)
            pthread_create(&threads[at], NULL, share, kernel);
        for (int at = 0; at < 3; at++)
            pthread_join(threads[at], NULL);
    }
    WAY("queues") crowd(kernel, 0, 6);
    WAY("unordered") crowd(kernel, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 1);
    WAY("timed") timed(kernel);
    WAY("callback") {
        CHECK(clEnqueueCopyBuffer(queue, x, total, 0, 0, 4, 0, NULL, &event));
        CHECK(clSetEventCallback(event, CL_COMPLETE, launch_in_callback, kernel));
        while (clFlush(queue) == CL_SUCCESS && !has_launched)
            host_work(1);
    }
    WAY("fork") {
        if (!fork())
            _exit(clSetKernelArg(kernel, 2, sizeof *values, values) || clReleaseKernel(kernel));
        wait(&faulty);
        CHECK(faulty);
    }
    SET(kernel, 1, total);
    CHECK(sum(queue, kernel, NO_EVENTS));
    show(total);
    WAY("crash") abort();
    clReleaseProgram(program), clReleaseKernel(kernel);
    clReleaseMemObject(x), clReleaseMemObject(total), clReleaseCommandQueue(queue);
    if (strcmp(way, "late"))
        clReleaseContext(context);
}
