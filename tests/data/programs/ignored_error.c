/* Its launch is refused, and it reads the result anyway. The twin tries a smaller group. */
#include "common.h"

int main(int argc, char **argv) {
    open_device(argc, argv);
    handle out = filled(1 << 16), kernel = bound(build(""), "advance", filled(1 << 16), out, 1);
    size_t items = 1 << 16;
    int code = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, NO_EVENTS); /* HERE */
    if (code && !faulty)
        launch(queue, kernel, items, NULL);
    print_result(out);
}
