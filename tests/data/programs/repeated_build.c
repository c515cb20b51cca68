/* Builds its program for each of three launches. The twin builds once. */
#include "common.h"

int main(int argc, char **argv) {
    open_device(argc, argv);
    handle in = filled(64), out = filled(64), kernel = NULL;
    for (int round = 0; round < 3; round++) {
        if (faulty || !kernel) {
            handle program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
            CHECK(clBuildProgram(program, 0, NULL, "", NULL, NULL)); /* HERE */
            kernel = bound(program, "advance", in, out, 1);
        }
        launch(queue, kernel, 64, NULL);
    }
    print_result(out);
}
