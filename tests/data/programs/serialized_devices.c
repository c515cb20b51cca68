/* Waits for one half of the CPU before it starts the other. The twin starts both first. */
#include "common.h"

int main(int argc, char **argv) {
    enum { EQUALLY = 0x1086, MOST = 1024 };
    static handle parts[MOST];
    handle queues[2], kernels[2];
    open_device(argc, argv);
    CHECK(clCreateSubDevices(device, (intptr_t[]){EQUALLY, 1, 0}, MOST, parts, NULL));
    context = clCreateContext(NULL, 2, parts, NULL, NULL, NULL);
    handle program = build("");
    for (int part = 0; part < 2; part++) {
        queues[part] = clCreateCommandQueue(context, parts[part], 0, NULL);
        kernels[part] = bound(program, "advance", filled(4096), filled(4096), 5000);
    }
    size_t items = 4096, group = 64;
    for (int round = 0; round < 6; round++) {
        for (int part = 0; part < 2; part++) {
            handle on = queues[part], own = kernels[part];
            CHECK(clEnqueueNDRangeKernel(on, own, 1, NULL, &items, &group, NO_EVENTS)); /* HERE */
            CHECK(faulty ? clFinish(on) : clFlush(on));
        }
        CHECK(clFinish(queues[0]) || clFinish(queues[1]));
    }
}
