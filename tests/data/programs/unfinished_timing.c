/* Stops its stopwatch when the launch is enqueued. The twin waits first. */
#include "common.h"

int main(int argc, char **argv) {
    open_device(argc, argv);
    handle out = filled(4096), kernel = bound(build(""), "advance", filled(4096), out, LONG_TURNS);
    size_t items = 4096, group = 64;
    for (int round = 0; round < 4; round++) {
        double start = now();
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, NO_EVENTS)); /* HERE */
        CHECK(clEnqueueBarrier(queue)); /* the driver reads the clock in here */
        if (!faulty)
            CHECK(clFinish(queue));
        fprintf(stderr, "%.6f s\n", now() - start);
        print_result(out);
    }
}
