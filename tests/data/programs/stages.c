/* Three kernels in a loop. stages ITEMS [random] reads its rounds from stdin, if that has a
 * number, and writes result.bin. */
#include "common.h"

static const char *text =
    "kernel void scale(global const float *in, global float *out, int round) {\n"
    "    size_t i = get_global_id(0);\n"
    "    float sum = 0;\n"
    "    for (int k = 0; k < 40; k++)\n"
    "        sum += pow(in[i] + k, 2.0f);\n"
    "    out[i] = sum * 1e-6f;\n"
    "}\n"
    "kernel void shift(global const float *in, global float *out, int round) {\n"
    "    out[get_global_id(0)] = in[get_global_id(0)] + round;\n"
    "}\n"
    "kernel void count(global const float *in, global int *out, int round) {\n"
    "    out[get_global_id(0)] += (int)in[get_global_id(0)] > 3;\n"
    "}\n";

int main(int argc, char **argv) {
    open_device(argc, argv);
    size_t items = atoi(argv[1]), bytes = items * sizeof(float);
    int rounds = 20, *counts = calloc(items, sizeof *counts);
    float *values = calloc(items, sizeof *values);
    scanf("%d", &rounds);
    source = text;
    handle program = build(""), a = filled(items), b = filled(items), c = filled(items), done;
    handle tally = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, counts, NULL);
    if (argc > 2) {
        float seed = 1e3 + now() * 1e9 - (long)(now() * 1e3) * 1e6; /* too large to vary a count */
        CHECK(clEnqueueWriteBuffer(queue, a, 1, 0, sizeof seed, &seed, NO_EVENTS));
    }
    handle kernels[] = {bound(program, "scale", a, b, 0), bound(program, "shift", b, c, 0),
                        bound(program, "count", c, tally, 0)};
    for (int round = 0; round < rounds; round++) {
        for (int at = 0; at < 3; at++) {
            SET(kernels[at], 2, round);
            launch(queue, kernels[at], items, NULL);
        }
        CHECK(clEnqueueReadBuffer(queue, c, 0, 0, bytes, values, 0, NULL, &done));
        CHECK(clWaitForEvents(1, &done));
        clReleaseEvent(done);
    }
    int *mapped = clEnqueueMapBuffer(queue, tally, 1, CL_MAP_READ, 0, bytes, NO_EVENTS, NULL);
    fwrite(values, sizeof *values, items, fopen("result.bin", "wb"));
    printf("%d rounds: %d\n", rounds, mapped[items - 1]);
}
