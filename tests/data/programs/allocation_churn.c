/* Makes and releases a buffer for each launch. The twin keeps one. */
#include "common.h"

int main(int argc, char **argv) {
    open_device(argc, argv);
    handle in = filled(4096), out = NULL, kernel = bound(build(""), "derive", in, in, 1);
    for (int round = 0; round < 30; round++) {
        if (faulty && out)
            CHECK(clReleaseMemObject(out));
        if (faulty || !out)
            out = clCreateBuffer(context, 0, 1 << 20, NULL, NULL); /* HERE */
        SET(kernel, 1, out);
        SET(kernel, 2, round);
        launch(queue, kernel, 4096, NULL);
    }
    print_result(out);
}
