/* Keeps each round's buffer until the end. The twin releases it at once; with "needed", a second
 * pass uses them all. */
#include "common.h"

#define ROUNDS 20
#define BYTES 262144

int main(int argc, char **argv) {
    open_device(argc, argv);
    int is_needed = !strcmp(argv[1], "needed"), keeps = faulty || is_needed;
    handle out = filled(64), kernel = bound(build(""), "advance", out, out, 1), kept[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        kept[round] = clCreateBuffer(context, 0, BYTES, NULL, NULL); /* HERE */
        SET(kernel, 1, kept[round]);
        launch(queue, kernel, 64, NULL);
        if (!keeps)
            CHECK(clReleaseMemObject(kept[round]));
    }
    for (int round = 0; is_needed && round < ROUNDS; round++)
        CHECK(clEnqueueCopyBuffer(queue, kept[round], out, 0, 0, 256, NO_EVENTS));
    print_result(out);
    for (int round = 0; keeps && round < ROUNDS; round++)
        CHECK(clReleaseMemObject(kept[round]));
}
