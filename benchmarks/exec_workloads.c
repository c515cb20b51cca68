/* Launch loops for exec_overhead.py. Prints the build's seconds, and then, for each loop, the
 * seconds that a launch takes longer through the loader than straight in the driver.
 *
 * Arguments: FILE. TEST_ON_GPU picks the GPU.
 */
#include "../tests/data/programs/common.h"

#define BATCH 50
#define PAIRS 200

enum loop { SAME, COUNTING, CHANGING, TURNED_AWAY, ANEW, LOOPS };
static struct driver direct, loaded;
static handle program, buffers[3];

static double batch_s(const struct driver *calls, enum loop loop, handle kernel) {
    size_t items = 64, group = 64, shift = loop == TURNED_AWAY;
    handle gate = clCreateUserEvent(context, NULL); /* keeps a CPU's workers asleep */
    CHECK(clEnqueueMarkerWithWaitList(queue, !getenv("TEST_ON_GPU"),
                                      getenv("TEST_ON_GPU") ? NULL : &gate, NULL));
    double start = now();
    for (int turn = 0; turn < BATCH; turn++) {
        if (loop == ANEW)
            kernel = calls->clCreateKernel(program, "k", NULL);
        if (loop == ANEW || loop == COUNTING || loop == CHANGING || !turn) {
            int is_swapped = loop == CHANGING && turn % 2;
            calls->clSetKernelArg(kernel, 0, sizeof(handle), &buffers[is_swapped]);
            calls->clSetKernelArg(kernel, 1, sizeof(handle), &buffers[!is_swapped]);
            calls->clSetKernelArg(kernel, 2, sizeof(handle), &buffers[2]);
            calls->clSetKernelArg(kernel, 3, sizeof turn, &turn);
        }
        CHECK(calls->clEnqueueNDRangeKernel(queue, kernel, 1, &shift, &items, &group, NO_EVENTS));
        if (loop == ANEW)
            calls->clReleaseKernel(kernel);
    }
    double took = now() - start;
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE) || clReleaseEvent(gate) || clFinish(queue));
    return took / BATCH;
}

static int by_value(const void *one, const void *other) {
    return (*(double *)one > *(double *)other) - (*(double *)one < *(double *)other);
}

int main(int argc, char **argv) {
    source = calloc(1 << 16, 1);
    fread((char *)source, 1, 1 << 16, fopen(argv[1], "r"));
    open_device(argc, argv);
#define TAKE(slot, result, name, parameters) direct.name = (*(void ***)queue)[slot];
    HOOKED_CALLS(TAKE)
    loaded = (struct driver){.clCreateKernel = clCreateKernel, .clSetKernelArg = clSetKernelArg,
                             .clEnqueueNDRangeKernel = clEnqueueNDRangeKernel,
                             .clReleaseKernel = clReleaseKernel};
    double start = now(), extra[PAIRS];
    program = build("");
    handle seen = clCreateKernel(program, "k", NULL);
    printf("%g\n", now() - start);
    handle unseen = direct.clCreateKernel(program, "k", NULL);
    for (int at = 0; at < 3; at++)
        buffers[at] = filled(128);
    for (enum loop loop = SAME; argc == 2 && loop < LOOPS; loop++) {
        for (int pair = 0; pair < PAIRS; pair++)
            extra[pair] = batch_s(&loaded, loop, seen) - batch_s(&direct, loop, unseen);
        qsort(extra, PAIRS, sizeof *extra, by_value);
        printf("%g\n", extra[PAIRS / 2]);
    }
}
