/* Launch loops for trace_overhead.py and trace_scale.py. Prints each loop's seconds.
 *
 * Arguments: EMPTY_LAUNCHES WORKING_LAUNCHES TURNS PROFILE. TEST_ON_GPU picks the GPU, and
 * SHORT_QUEUE keeps the driver's own memory from growing.
 */
#include "../tests/data/programs/common.h"

static double loop(handle kernel, int launches, int waits) {
    int stride = waits ? 1 : getenv("SHORT_QUEUE") ? 1000 : 0;
    double start = now();
    for (int round = 0; round < launches; round++) {
        launch(queue, kernel, 64, NULL);
        if (stride && round % stride == 0)
            CHECK(clFinish(queue));
    }
    CHECK(clFinish(queue));
    return now() - start;
}

int main(int argc, char **argv) {
    int empty_launches = atoi(argv[1]), working_launches = atoi(argv[2]);
    open_device(argc, argv);
    if (atoi(argv[4]))
        queue = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
    handle working = bound(build(""), "advance", filled(64), filled(64), atoi(argv[3]));
    source = "kernel void empty() {}";
    handle empty = clCreateKernel(build(""), "empty", NULL);
    loop(empty, 1, 1);
    loop(working, 1, 1);
    printf("%f\n", loop(empty, empty_launches, 0));
    printf("%f\n", loop(working, working_launches, 0));
    printf("%f\n", loop(working, working_launches, 1));
}
