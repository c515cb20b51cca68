/* Things that programs do, one for each argument. */
#include "common.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static handle program;

static void *work_in_thread(void *properties) {
    handle own = clCreateCommandQueue(context, device, (uintptr_t)properties, NULL), last = NULL;
    handle kernel = bound(program, "advance", filled(64), filled(64), 1);
    size_t items = 64;
    for (int round = 0; round < 500; round++) {
        handle before = last;
        CHECK(clEnqueueNDRangeKernel(own, kernel, 1, NULL, &items, &items, before != NULL,
                                     before ? &before : NULL, &last));
        CHECK(before ? clReleaseEvent(before) : 0);
    }
    CHECK(clFinish(own) || clReleaseCommandQueue(own));
    return NULL;
}

static void threads(void) {
    pthread_t workers[4];
    for (uintptr_t at = 0; at < 4; at++) /* the odd ones are out of order */
        pthread_create(&workers[at], NULL, work_in_thread, (void *)(at % 2));
    for (int at = 0; at < 4; at++)
        pthread_join(workers[at], NULL);
}

/* Any wait by the layer before the event is set would never end. */
static void gated(handle kernel, int opens) {
    handle gate = clCreateUserEvent(context, NULL);
    size_t items = 64;
    for (int round = 0; round < 3; round++)
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 1, &gate, NULL));
    if (opens)
        CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
}

static void show_profiling(handle kernel) {
    cl_ulong properties, start;
    handle event;
    launch(queue, kernel, 64, &event);
    CHECK(clFinish(queue));
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, 8, &properties, NULL));
    printf("%d %d\n", (int)properties,
           clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, 8, &start, NULL));
}

int main(int argc, char **argv) {
    open_device(argc, argv);
    program = build("");
    handle out = filled(4096), kernel = bound(program, "advance", filled(4096), out, 1);
    if (!strcmp(argv[1], "threads")) {
        threads();
    } else if (!strcmp(argv[1], "gated")) {
        gated(kernel, 1);
    } else if (!strcmp(argv[1], "profiling")) {
        show_profiling(kernel);
    } else if (!strcmp(argv[1], "crowded")) {
        handle large = filled(200000), hot = bound(program, "derive", large, out, 60000);
        launch(queue, bound(program, "advance", large, out, 1000), 4096, NULL);
        for (int round = 0; round < 3; round++)
            launch(queue, hot, 4096, NULL);
    } else if (!strcmp(argv[1], "slow")) {
        launch(queue, bound(program, "advance", filled(4096), out, 60000), 4096, NULL);
    } else {
        launch(queue, kernel, 64, NULL);
        launch(queue, kernel, 64, NULL); /* SECOND */
        CHECK(clFinish(queue));
    }
    if (!strcmp(argv[1], "signal")) {
        signal(atoi(argv[2]), SIG_DFL); /* the driver's compiler sets handlers */
        raise(atoi(argv[2]));
    }
    if (!strcmp(argv[1], "hang")) {
        gated(kernel, 0);
        printf("%d\n", getpid());
        fflush(stdout);
    }
    print_result(out);
    return argc > 2 ? atoi(argv[2]) : 0;
}
