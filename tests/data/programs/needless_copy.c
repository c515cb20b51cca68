/* Copies each frame to the device. The twin writes it in place, through a map. */
#include "common.h"

#define BYTES (8 << 20)

int main(int argc, char **argv) {
    enum { WRITE_INVALIDATE = 4 };
    open_device(argc, argv);
    handle in = clCreateBuffer(context, faulty ? 0 : CL_MEM_ALLOC_HOST_PTR, BYTES, NULL, NULL);
    handle out = filled(4096), kernel = bound(build(""), "advance", in, out, 30);
    char *host = malloc(BYTES);
    for (int frame = 0; frame < 20; frame++) {
        if (!faulty)
            host = clEnqueueMapBuffer(queue, in, 1, WRITE_INVALIDATE, 0, BYTES, NO_EVENTS, NULL);
        memset(host, frame, BYTES);
        if (faulty)
            CHECK(clEnqueueWriteBuffer(queue, in, 1, 0, BYTES, host, NO_EVENTS)); /* HERE */
        else
            CHECK(clEnqueueUnmapMemObject(queue, in, host, NO_EVENTS));
        launch(queue, kernel, 4096, NULL);
        CHECK(clFinish(queue));
    }
    print_result(out);
}
