/* Never releases its launches' events. The twin does, after an extra retain. */
#include "common.h"

int main(int argc, char **argv) {
    open_device(argc, argv);
    handle out = filled(64), kernel = bound(build(""), "advance", filled(64), out, 1), event;
    size_t items = 64;
    for (int round = 0; round < 50; round++) {
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, &event); /* HERE */
        CHECK(clRetainEvent(event) || clReleaseEvent(event));
        if (!faulty)
            CHECK(clReleaseEvent(event));
    }
    print_result(out);
}
