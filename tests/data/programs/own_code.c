/* Computes before its first call and between two calls, and sleeps after its last. */
#include "common.h"

static inline __attribute__((always_inline)) void burn(int milliseconds) {
    clock_t until = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);
    while (clock() < until)
        for (volatile int turn = 0; turn < 100000; turn++)
            continue;
}

static void read_input(void) { burn(100); }
static void update_model(void) { burn(30); }

int main(int argc, char **argv) {
    read_input();
    open_device(argc, argv);
    handle out = filled(64), kernel = bound(build(""), "advance", filled(64), out, 1);
    for (int round = 0; round < 5; round++) {
        CHECK(clFinish(queue)); /* AFTER */
        update_model();
        launch(queue, kernel, 64, NULL); /* BEFORE */
    }
    print_result(out);
    host_work(100);
}
