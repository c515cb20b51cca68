/* Lists the devices in the order that its library gives them, and works on one. */
#define _GNU_SOURCE
#include "common.h"

#include <dlfcn.h>

int main(int argc, char **argv) {
    handle platforms[8], devices[8];
    cl_uint count, found;
    char name[256];
    CHECK(clGetPlatformIDs(8, platforms, &count));
    for (cl_uint at = 0; at < count; at++)
        if (!clGetDeviceIDs(platforms[at], 0xFFFFFFFF, 8, devices, &found))
            for (cl_uint d = 0; d < found && d < 8; d++)
                if (!clGetDeviceInfo(devices[d], CL_DEVICE_NAME, sizeof name, name, NULL))
                    puts(name);
    /* The layer's dlsym must answer for its caller. */
    printf("%d\n", dlsym(RTLD_NEXT, "clock_gettime") == dlsym(RTLD_DEFAULT, "clock_gettime"));
    open_device(argc, argv);
    handle out = filled(64), kernel = bound(build(""), "advance", filled(64), out, 1);
    launch(queue, kernel, 64, NULL);
    launch(queue, kernel, 64, NULL);
    print_result(out);
}
