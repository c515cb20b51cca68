/* Queues 1 GiB of reads behind a user event, waits once, and prints its peak memory in MiB. */
#include "common.h"

#include <sys/resource.h>

int main(int argc, char **argv) {
    enum { COUNT = 1 << 22, READS = 64 };
    open_device(argc, argv);
    handle buffer = filled(COUNT), go = clCreateUserEvent(context, NULL);
    float *values = calloc(COUNT, sizeof *values), one = 1;
    CHECK(clEnqueueFillBuffer(queue, buffer, &one, sizeof one, 0, sizeof one, 1, &go, NULL));
    for (int at = 0; at < READS; at++)
        CHECK(clEnqueueReadBuffer(queue, buffer, 0, 0, COUNT * sizeof *values, values, NO_EVENTS));
    CHECK(clSetUserEventStatus(go, CL_COMPLETE));
    CHECK(clFinish(queue));
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_maxrss >> 10);
}
