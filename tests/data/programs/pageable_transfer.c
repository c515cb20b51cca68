/* Uploads from malloc's memory. The twin uploads from a mapped buffer. */
#include "common.h"

int main(int argc, char **argv) {
    enum { BYTES = 32 << 20, WRITE = 2 };
    open_device(argc, argv);
    handle target = filled(BYTES / 4);
    handle pinned = clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, BYTES, NULL, NULL);
    char *data = faulty ? malloc(BYTES)
                        : clEnqueueMapBuffer(queue, pinned, 1, WRITE, 0, BYTES, NO_EVENTS, NULL);
    for (int round = 0; round < 6; round++) {
        memset(data, round, BYTES);
        CHECK(clEnqueueWriteBuffer(queue, target, 1, 0, BYTES, data, NO_EVENTS)); /* HERE */
    }
    print_result(target);
}
