/* Its first launch writes to memory that was never used. The twin's memory comes filled. */
#include "common.h"

int main(int argc, char **argv) {
    open_device(argc, argv);
    source = "kernel void touch(global int *out) { out[get_global_id(0) * 1024] += 1; }";
    size_t count = 1 << 26, items = count / 1024, group = 64;
    handle kernel = clCreateKernel(build(""), "touch", NULL), small = filled(64 * 1024);
    SET(kernel, 0, small);
    launch(queue, kernel, 64, NULL);
    CHECK(clFinish(queue));
    handle out = faulty ? clCreateBuffer(context, 0, 4 * count, NULL, NULL) : filled(count);
    SET(kernel, 0, out);
    for (int round = 0; round < 4; round++) {
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, NO_EVENTS)); /* HERE */
        CHECK(clFinish(queue));
    }
}
