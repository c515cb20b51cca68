/* Keeps its binary in a file, and loads that if it is there. Usage: cached CACHE OUTPUT [SOURCE].
 * The source is in the program; or in a file, which only a miss reads; or "generated".
 * With the last, the binary is built without the options. */
#include "common.h"

#include <unistd.h>

#define ITEMS 256
#define OPTIONS "-DFACTOR=3"

static char *contents(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    char *data = file ? calloc(1, 16 << 20) : NULL;
    *size = file ? fread(data, 1, 16 << 20, file) : 0;
    return data;
}

int main(int argc, char **argv) {
    if (getenv("TEST_ZEROS")) /* as a runtime for many cores has, ahead of the source */
        for (volatile char *zeros = sbrk(300 << 20), *end = sbrk(0); zeros < end; zeros += 4096)
            (void)*zeros;
    open_device(argc, argv);
    size_t size, length;
    const char *binary = contents(argv[1], &size), *text = source;
    if (argc > 3 && !strcmp(argv[3], "generated")) {
        struct { /* as Python holds a string */
            size_t length, hash;
            char padding[8], text[999];
        } *string = malloc(sizeof *string);
        char *made = string->text;
        memcpy(string->padding, "leftover", 8);
        sprintf(made, "kernel void %s(global float *in, global float *out, int turns) {\n"
                      "    out[get_global_id(0)] = in[get_global_id(0)] * FACTOR + %d;\n}\n",
                "derive", argc);
        string->length = strlen(text = made);
    } else if (argc > 3 && !binary) {
        text = contents(argv[3], &length);
    }
    /* Settings that quote the kernel. */
    sprintf(malloc(999), "{\"key\": \"hunter%d\", \"code\": \"kernel void derive()\"}", 2);
    handle program = binary ? clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, NULL)
                            : clCreateProgramWithSource(context, 1, &text, NULL, NULL);
    if (!binary && getenv("TEST_LINKS")) {
        CHECK(clCompileProgram(program, 0, NULL, OPTIONS, 0, NULL, NULL, NULL, NULL));
        program = clLinkProgram(context, 0, NULL, NULL, 1, &program, NULL, NULL, NULL);
    } else {
        CHECK(clBuildProgram(program, 0, NULL, binary && text != source ? NULL : OPTIONS, NULL, NULL));
    }
    if (!binary) {
        CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
        binary = malloc(size);
        CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
        fwrite(binary, 1, size, fopen(argv[1], "wb"));
    }
    handle out = filled(ITEMS);
    launch(queue, bound(program, "derive", filled(ITEMS), out, 5), ITEMS, NULL);
    save_floats(out, ITEMS, argv[2]);
}
