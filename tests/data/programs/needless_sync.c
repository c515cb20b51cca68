/* Waits after each of many short launches. The twin waits once. */
#include "common.h"

int main(int argc, char **argv) {
    open_device(argc, argv);
    handle out = filled(64), kernel = bound(build(""), "advance", filled(64), out, 1);
    for (int round = 0; round < 2000; round++) {
        launch(queue, kernel, 64, NULL);
        if (faulty)
            CHECK(clFinish(queue)); /* HERE */
    }
    print_result(out);
}
