/* Many programs build from source, fetch the binary and make their kernels from that. The layer
 * remembers each fetched binary's source, so that such a kernel can be explained in full. */
#include "binaries.h"

#include "calls.h"
#include "digest.h"
#include "objects.h"
#include "state.h"

#define MOST_REMEMBERED_BYTES (256u << 20)

static struct recipe *recipes[1024];
static size_t remembered_bytes;

const struct recipe *recipe_of(const void *binary, size_t size) {
    uint64_t digest = digest_of(0, binary, size);
    LOCK();
    const struct recipe *recipe = recipes[digest % COUNT(recipes)];
    while (recipe && recipe->binary != digest)
        recipe = recipe->next;
    UNLOCK();
    return recipe;
}

static void remember(handle program, const struct program *built, const void *binary, size_t size) {
    size_t length = 0;
    if (recipe_of(binary, size) ||
        driver.clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, NULL, &length) || length < 2 ||
        __atomic_add_fetch(&remembered_bytes, length, __ATOMIC_RELAXED) > MOST_REMEMBERED_BYTES)
        return;
    struct recipe *recipe = calloc(sizeof *recipe + length + 1, 1);
    if (!recipe ||
        driver.clGetProgramInfo(program, CL_PROGRAM_SOURCE, length, recipe->source, NULL)) {
        free(recipe);
        return;
    }
    recipe->binary = digest_of(0, binary, size);
    recipe->text = built->source;
    recipe->options = strdup(built->options);
    struct recipe **bucket = &recipes[recipe->binary % COUNT(recipes)];
    LOCK();
    recipe->next = *bucket;
    *bucket = recipe;
    UNLOCK();
}

static void remember_all(handle program, char *const *binaries, size_t count) {
    const struct object *object = object_get(program, PROGRAM);
    if (!object || object->program.origin != FROM_SOURCE || !object->program.options ||
        object->program.options_vary)
        return;
    size_t lengths[MOST_DEVICES] = {0};
    ASK(clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES, lengths);
    for (size_t at = 0; at < count && at < MOST_DEVICES; at++)
        if (lengths[at] && binaries[at])
            remember(program, &object->program, binaries[at], lengths[at]);
}

/* Only the questions about binaries are logged: a driver may compile to answer them. */
cl_int hook_clGetProgramInfo(handle program, QUERY) {
    if (what != CL_PROGRAM_BINARIES && what != CL_PROGRAM_BINARY_SIZES)
        return driver.clGetProgramInfo(program, what, size, value, size_out);
    struct call call;
    call_begin(&call, CALL_clGetProgramInfo);
    cl_int status = driver.clGetProgramInfo(program, what, size, value, size_out);
    if (status == CL_SUCCESS && what == CL_PROGRAM_BINARIES && value)
        remember_all(program, value, size / sizeof(char *));
    return call_end(&call, status);
}
