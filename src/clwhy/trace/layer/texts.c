/* Keeps the sources of programs, and the logs of builds that failed, for the reader. */
#include "texts.h"

#include "calls.h"
#include "log.h"
#include "objects.h"
#include "state.h"

#include <unistd.h>

#define MOST_TEXT_BYTES (32u << 20) /* of a process */
#define MOST_LOG_BYTES 16384

static _Atomic size_t noted_bytes;

void note_source(uint64_t digest, cl_uint count, const char **strings, sizes lengths) {
    static _Atomic uint64_t noted[4096];
    char *text = NULL, working[PATH_MAX];
    size_t size = 0;
    struct note note;
    if (atomic_exchange(&noted[digest % COUNT(noted)], digest) == digest ||
        noted_bytes > MOST_TEXT_BYTES)
        return;
    FILE *joined = open_memstream(&text, &size);
    for (cl_uint at = 0; joined && at < count; at++) {
        size_t length = strnlen(strings[at], lengths && lengths[at] ? lengths[at] : INT_MAX);
        fwrite(strings[at], 1, length, joined);
    }
    if (joined && fclose(joined) == 0 && (noted_bytes += size) <= MOST_TEXT_BYTES &&
        note_begin(&note, "source")) {
        note_number(&note, "digest", digest);
        note_string(&note, "working_folder", getcwd(working, sizeof working));
        note_string(&note, "text", text);
        note_end(&note);
    }
    free(text);
}

char *build_text(handle program, handle device, cl_uint what) {
    size_t size = 0;
    if (driver.clGetProgramBuildInfo(program, device, what, 0, NULL, &size))
        return NULL;
    char *text = calloc(size + 1, 1);
    if (text && driver.clGetProgramBuildInfo(program, device, what, size, text, NULL)) {
        free(text);
        return NULL;
    }
    return text;
}

/* That of the first device for which it failed. */
void note_build_log(const struct call *call, handle program) {
    handle devices[MOST_DEVICES] = {0}, failed = NULL;
    if (!object_get(program, PROGRAM) ||
        ASK(clGetProgramInfo, program, CL_PROGRAM_DEVICES, devices))
        return;
    for (size_t at = 0; !failed && at < MOST_DEVICES && devices[at]; at++) {
        cl_int status = CL_SUCCESS;
        driver.clGetProgramBuildInfo(program, devices[at], CL_PROGRAM_BUILD_STATUS, sizeof status,
                                     &status, NULL);
        failed = status == CL_BUILD_ERROR ? devices[at] : NULL;
    }
    char *log = build_text(program, failed ? failed : devices[0], CL_PROGRAM_BUILD_LOG);
    struct note note;
    size_t length = log ? strnlen(log, MOST_LOG_BYTES) : 0;
    if (length && (noted_bytes += length) <= 2 * MOST_TEXT_BYTES && note_begin(&note, "buildlog")) {
        log[length] = '\0';
        note_number(&note, "call", call->index);
        note_string(&note, "text", log);
        note_end(&note);
    }
    free(log);
}
