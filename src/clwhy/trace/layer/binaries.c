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

static const struct recipe *recipe_for(uint64_t key) {
    LOCK();
    const struct recipe *recipe = recipes[key % COUNT(recipes)];
    while (recipe && recipe->key != key)
        recipe = recipe->next;
    UNLOCK();
    return recipe;
}

const struct recipe *recipe_of(const void *binary, size_t size) {
    return recipe_for(digest_of(0, binary, size));
}

const struct recipe *recipe_keep(struct recipe given) {
    size_t length = given.source ? strlen(given.source) : 0;
    given.key = given.key ? given.key : digest_of(1, given.source, length);
    const struct recipe *known = recipe_for(given.key);
    struct recipe *recipe = NULL;
    if (known || !length ||
        __atomic_add_fetch(&remembered_bytes, length, __ATOMIC_RELAXED) > MOST_REMEMBERED_BYTES ||
        !(given.options = strdup(given.options)) || !(recipe = malloc(sizeof *recipe))) {
        free(given.source);
        return known;
    }
    *recipe = given;
    struct recipe **bucket = &recipes[recipe->key % COUNT(recipes)];
    LOCK();
    recipe->next = *bucket;
    *bucket = recipe;
    UNLOCK();
    return recipe;
}

char *source_of(handle program) {
    size_t size = 0;
    if (driver.clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, NULL, &size))
        return NULL;
    char *source = calloc(size + 1, 1);
    if (source && size && driver.clGetProgramInfo(program, CL_PROGRAM_SOURCE, size, source, NULL)) {
        free(source);
        return NULL;
    }
    return source;
}

static void remember(handle program, const struct program *built, const void *binary, size_t size) {
    uint64_t key = digest_of(0, binary, size);
    if (recipe_for(key))
        return;
    struct recipe recipe = {.text = built->source, .options = built->options};
    recipe = built->recipe ? *built->recipe : recipe;
    recipe.key = key;
    recipe.source = built->recipe ? strdup(recipe.source) : source_of(program);
    recipe_keep(recipe);
}

static void remember_all(handle program, const struct object *object, char *const *binaries,
                         size_t count) {
    if (!(object->program.origin == FROM_SOURCE || object->program.recipe) ||
        !object->program.options || object->program.options_vary)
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
    const struct object *object = object_get(program, PROGRAM);
    if (status == CL_SUCCESS && what == CL_PROGRAM_BINARIES && value && object) {
        call.record.subject = object->serial;
        remember_all(program, object, value, size / sizeof(char *));
    }
    return call_end(&call, status);
}
