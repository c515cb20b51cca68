/* Times its kernel with clock(). The twin has a wall clock for that, and clock() for the host's
 * work. With "seeded", it also seeds a generator from clock(). */
#include "common.h"

int main(int argc, char **argv) {
    if (argc > 2)
        srand(clock());
    open_device(argc, argv);
    handle out = filled(4096), kernel = bound(build(""), "advance", filled(4096), out, LONG_TURNS);
    size_t items = 4096, group = 64;
    for (int round = 0; round < 4; round++) {
        double start = faulty ? 1.0 * clock() / CLOCKS_PER_SEC : now();
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, NO_EVENTS)); /* HERE */
        CHECK(clFinish(queue));
        printf("%.6f\n", (faulty ? 1.0 * clock() / CLOCKS_PER_SEC : now()) - start);
        CHECK(clFlush(queue));
        clock_t began = clock();
        host_work(1);
        fprintf(stderr, "the host took %ld\n", (long)(clock() - began));
        CHECK(clFlush(queue));
    }
}
