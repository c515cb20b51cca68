/* Saves its binary right after the build, or loads it if it is there. The twin saves it after the
 * launch. Usage: early_binary fault|twin FILE */
#include "common.h"

int main(int argc, char **argv) {
    open_device(argc, argv);
    FILE *saved = fopen(argv[2], "rb");
    const char *binary = malloc(16 << 20);
    size_t size = saved ? fread((char *)binary, 1, 16 << 20, saved) : 0;
    handle program = saved ? NULL : build(""), out = filled(256);
    if (saved) {
        program = clCreateProgramWithBinary(context, 1, &device, &size, &binary, 0, 0); /* LOAD */
        CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    }
    for (int step = 0; step < 2; step++) {
        if (step == faulty) {
            launch(queue, bound(program, "derive", filled(256), out, 5), 256, NULL);
            print_result(out);
        } else if (!saved) {
            CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
            clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL); /* SAVE */
            fwrite(binary, 1, size, fopen(argv[2], "wb"));
        }
    }
}
