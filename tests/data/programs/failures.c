/* Calls that fail, and what programs do about it. */
#include "common.h"

static int builds(const char *text, const char *options) {
    handle program = clCreateProgramWithSource(context, 1, &text, NULL, NULL);
    return !clBuildProgram(program, 0, NULL, options, NULL, NULL); /* BUILD */
}

static void refused_launches(handle kernel, int rounds, int is_retry) {
    size_t items = 1 << 16;
    for (int round = 0; round < rounds; round++) {
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, NO_EVENTS); /* LAUNCH */
        if (!is_retry)
            SET(kernel, 2, round);
        launch(queue, kernel, items, NULL);
    }
}

int main(int argc, char **argv) {
    const char *broken = "kernel void broken(global int *a) { a[0] = MISSING; }";
    open_device(argc, argv);
    if (!strcmp(argv[1], "fallback") || !strcmp(argv[1], "stop"))
        return !builds(broken, "") && !strcmp(argv[1], "stop");
    if (!strcmp(argv[1], "other") || !strcmp(argv[1], "rebuilt"))
        builds(broken, "");
    if (!strcmp(argv[1], "rebuilt"))
        builds(broken, "-DMISSING=1");
    handle out = filled(1 << 16), kernel = bound(build(""), "advance", filled(1 << 16), out, 7);
    if (!strcmp(argv[1], "habit"))
        refused_launches(kernel, 40, 1);
    if (!strcmp(argv[1], "skipped"))
        refused_launches(kernel, 1, 0);
    launch(queue, kernel, 64, NULL);
    print_result(out);
}
