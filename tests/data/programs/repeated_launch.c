/* Computes the same output eight times. The twin is an iteration, with the same calls. */
#include "common.h"

int main(int argc, char **argv) {
    open_device(argc, argv);
    handle out = filled(4096);
    handle kernel = bound(build(""), faulty ? "derive" : "advance", filled(4096), out, 200);
    size_t items = 4096, group = 64;
    for (int round = 0; round < 8; round++)
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, NO_EVENTS)); /* HERE */
    print_result(out);
}
