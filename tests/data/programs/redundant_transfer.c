/* Uploads the same input for each launch. The twin changes one number, which samples miss. */
#include "common.h"

static float data[1 << 18];

int main(int argc, char **argv) {
    open_device(argc, argv);
    handle in = filled(1 << 18), out = filled(1 << 18);
    handle kernel = bound(build(""), "advance", in, out, 1);
    for (int round = 0; round < 8; round++) {
        data[1000] = faulty ? 0 : round;
        CHECK(clEnqueueWriteBuffer(queue, in, 1, 0, sizeof data, data, NO_EVENTS)); /* HERE */
        launch(queue, kernel, 1 << 18, NULL);
    }
    print_result(out);
}
