/* Sends new data to the device and back for one addition. The twin does real work on it. */
#include "common.h"

static float data[1 << 21];

int main(int argc, char **argv) {
    open_device(argc, argv);
    size_t items = sizeof data / sizeof *data, group = 256;
    int turns = faulty ? 0 : getenv("TEST_ON_GPU") ? 500 : 20;
    handle buffer = clCreateBuffer(context, 0, sizeof data, NULL, NULL);
    handle kernel = bound(build(""), "advance", filled(items), buffer, turns);
    for (int round = 0; round < 12; round++) {
        data[0] = round;
        CHECK(clEnqueueWriteBuffer(queue, buffer, 1, 0, sizeof data, data, NO_EVENTS));
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, NO_EVENTS)); /* HERE */
        CHECK(clEnqueueReadBuffer(queue, buffer, 1, 0, sizeof data, data, NO_EVENTS));
    }
    print_result(buffer);
}
