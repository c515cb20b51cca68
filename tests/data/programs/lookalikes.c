/* Launches, transfers and waits that seem needless and are not. Arguments: KIND FORM OPTIONS. */
#include "common.h"

#define ROUNDS 12
#define ITEMS 4096

static const char *kernels =
    "#ifdef COUNT\n"
    "global int total;\n"
    "#endif\n"
    "kernel void move(global float *x) { x[get_global_id(0)] += 1; }\n"
    "kernel void rebuild(global const float *x, global int *list) {\n"
    "    if (x[get_global_id(0)] > 1e9f) list[get_global_id(0)] = 1;\n"
    "}\n"
    "kernel void copy(global const float *x, global float *y) {\n"
    "    y[get_global_id(0)] = x[get_global_id(0)];\n"
    "#ifdef COUNT\n"
    "    atomic_inc(&total);\n"
    "#elif defined PRINT\n"
    "    if (!get_global_id(0)) printf(\".\");\n"
    "#endif\n"
    "}\n";

static float zeros[ITEMS];
static handle program, x, y;

static handle on(const char *name, handle first, handle second) {
    handle kernel = clCreateKernel(program, name, NULL);
    SET(kernel, 0, first);
    if (second)
        SET(kernel, 1, second);
    return kernel;
}

/* As an extension makes it: past the loader, and so past the layer. */
static handle unseen_buffer(void) {
    handle (*create)(handle, cl_ulong, size_t, void *, cl_int *);
    create = (*(void ***)context)[CALL_clCreateBuffer];
    return create(context, 0, sizeof zeros, NULL, NULL);
}

static void launches(const char *how) {
    handle rebuild = on("rebuild", x, y), move = on("move", x, NULL), copy = on("copy", x, y);
    handle lent = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, sizeof zeros, zeros, NULL);
    if (!strcmp(how, "extension"))
        copy = on("copy", x, unseen_buffer());
    if (!strcmp(how, "host-pointer"))
        copy = on("copy", lent, y);
    if (!strcmp(how, "mapped"))
        clEnqueueMapBuffer(queue, x, 1, CL_MAP_READ, 0, sizeof zeros, NO_EVENTS, NULL);
    if (!strcmp(how, "sub-buffer"))
        move = on("move", clCreateSubBuffer(x, 0, 0x1220, (size_t[]){0, 4096}, NULL), NULL);
    for (int round = 0; round < ROUNDS; round++) {
        int rebuilds = !strcmp(how, "rebuild") || !strcmp(how, "sub-buffer");
        if (rebuilds || (!strcmp(how, "rare") && round == 9))
            launch(queue, move, 64, NULL);
        launch(queue, rebuilds ? rebuild : copy, ITEMS, NULL);
    }
}

static void transfers(const char *how) {
    static float host[ITEMS];
    handle rebuild = on("rebuild", x, y);
    for (int round = 0; round < ROUNDS; round++) {
        host[300] = !strcmp(how, "late") && round >= 6;
        handle target = !strcmp(how, "reset") ? y : x;
        if (strcmp(how, "poll"))
            CHECK(clEnqueueWriteBuffer(queue, target, 1, 0, sizeof host, host, NO_EVENTS));
        launch(queue, rebuild, ITEMS, NULL);
        if (!strcmp(how, "poll"))
            CHECK(clEnqueueReadBuffer(queue, y, 1, 0, sizeof host, host, NO_EVENTS));
    }
}

static void waits(const char *how) {
    handle copy = on("copy", x, y), other = clCreateCommandQueue(context, device, 0, NULL), event;
    handle move = on("move", y, NULL);
    struct timespec time;
    cl_ulong end;
    queue = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
    for (int round = 0; round < 300; round++) {
        launch(queue, copy, 64, &event);
        CHECK(clFinish(queue));
        if (!strcmp(how, "stopwatch"))
            now();
        if (!strcmp(how, "builds") && round % 100 == 50)
            build("");
        if (!strcmp(how, "c11-stopwatch"))
            timespec_get(&time, TIME_UTC);
        if (!strcmp(how, "events"))
            CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, 8, &end, NULL));
        if (!strcmp(how, "other-queue")) {
            launch(queue, on("move", x, NULL), 64, NULL);
            launch(other, move, 64, NULL);
            CHECK(clFinish(other) || clFinish(queue));
        }
        CHECK(clReleaseEvent(event));
    }
    now();
}

int main(int argc, char **argv) {
    open_device(argc, argv);
    source = kernels;
    program = build(argc > 3 ? argv[3] : "");
    x = filled(ITEMS);
    y = filled(ITEMS);
    if (!strcmp(argv[1], "launches"))
        launches(argv[2]);
    else if (!strcmp(argv[1], "waits"))
        waits(argv[2]);
    else
        transfers(argv[2]);
    print_result(y);
}
