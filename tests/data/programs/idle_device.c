/* The host works, then the device does. In the twin they work at the same time. */
#include "common.h"

int main(int argc, char **argv) {
    open_device(argc, argv);
    handle out = filled(4096), kernel = bound(build(""), "advance", filled(4096), out, LONG_TURNS);
    size_t items = 4096, group = 64;
    for (int round = 0; round < 10; round++) {
        if (faulty)
            host_work(30);
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, NO_EVENTS)); /* HERE */
        CHECK(clFlush(queue));
        if (!faulty)
            host_work(30);
        CHECK(clFinish(queue));
    }
    print_result(out);
}
