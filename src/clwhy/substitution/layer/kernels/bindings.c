#include "bindings.h"

#include "below.h"
#include "digest.h"
#include "fixes.h"
#include "platform.h"

bool binding_names(const struct entry *entry, uint64_t built, const char *kernel) {
    uint64_t digest = digest_of_text(built, kernel);
    EACH_LINE(line, entry, "digests")
    for (size_t at = 0; at < line->count; at++)
        if (plan_number(line->words[at]) == digest)
            return true;
    return false;
}

bool binding_has_headers(const struct entry *entry) {
    EACH_LINE(line, entry, "header") {
        size_t size;
        char *text = read_file(line->words[0], &size);
        bool is_same = (text ? digest_of(0, text, size) : 0) == plan_number(line->words[1]);
        free(text);
        if (!is_same) {
            fix_left_out(entry, "header", line->words[0]);
            return false;
        }
    }
    return true;
}

/* Drivers pad their names with spaces. */
static bool has_text(const struct entry *entry, const char *key, handle device, cl_uint what) {
    char text[1024] = "";
    const char *wanted = plan_word(entry, key);
    below.clGetDeviceInfo(device, what, sizeof text - 1, text, NULL);
    for (size_t end = strlen(text); end && text[end - 1] == ' '; end--)
        text[end - 1] = '\0';
    const char *start = text + strspn(text, " ");
    bool is_same = wanted && !strcmp(start, wanted);
    if (!is_same)
        fix_left_out(entry, key, start);
    return is_same;
}

bool binding_has_device(const struct entry *entry, handle device) {
    return has_text(entry, "device", device, CL_DEVICE_NAME) &&
           has_text(entry, "driver", device, CL_DRIVER_VERSION);
}

static handle built(const struct entry *entry, handle program, handle device) {
    const char *options = plan_word(entry, "options");
    if (!program || below.clBuildProgram(program, 1, &device, options, NULL, NULL) == CL_SUCCESS)
        return program;
    below.clReleaseProgram(program);
    return NULL;
}

handle binding_build(const struct entry *entry, handle context, handle device) {
    size_t size;
    handle program = NULL;
    const char *data = plan_file(plan_word(entry, "binary"), &size);
    if (data)
        program = below.clCreateProgramWithBinary(context, 1, &device, &size, &data, NULL, NULL);
    free((void *)data);
    if ((program = built(entry, program, device)))
        return program;
    if (!(data = plan_file(plan_word(entry, "source"), &size))) {
        fix_left_out(entry, "damaged", "");
        return NULL;
    }
    program = built(entry, below.clCreateProgramWithSource(context, 1, &data, &size, NULL), device);
    free((void *)data);
    if (!program)
        fix_left_out(entry, "build", "");
    return program;
}
