#include "arguments.h"

#include "below.h"

#define MOST_NESTED 4 /* an image over an image over a part of a buffer */

_Atomic unsigned releases[1 << TABLE_BITS];

static cl_int release(handle memory) {
    releases[bucket_of(memory)]++;
    return below.clReleaseMemObject(memory);
}

void arguments_start(struct driver *table) { table->clReleaseMemObject = release; }

bool parameter_read(struct parameter *parameter, const char *word) {
    static const char *const kinds[] = {"value", "signed", "unsigned", "local", "input", "output"};
    for (size_t kind = 0; kind < COUNT(kinds); kind++)
        if (!strncmp(word, kinds[kind], strlen(kinds[kind]))) {
            *parameter = (struct parameter){kind, atoi(word + strlen(kinds[kind])), false};
            return true;
        }
    return false;
}

static int64_t number_of(const struct parameter *parameter, size_t size, const void *value) {
    union {
        uint8_t one;
        uint16_t two;
        uint32_t four;
        int64_t eight;
    } as;
    bool is_signed = parameter->kind == SIGNED;
    if (size != parameter->size || size > sizeof as)
        return UNKNOWN_NUMBER;
    copy_value(&as, value, size);
    switch (size) {
    case 1: return is_signed ? (int8_t)as.one : as.one;
    case 2: return is_signed ? (int16_t)as.two : as.two;
    case 4: return is_signed ? (int64_t)(int32_t)as.four : (int64_t)as.four;
    default: return is_signed || as.eight >= 0 ? as.eight : UNKNOWN_NUMBER;
    }
}

/* An image over a buffer counts as all of that buffer. */
static bool locate(struct argument *argument) {
    handle memory = argument->object;
    argument->whole = NULL;
    argument->bytes = argument->pixels = argument->start = 0;
    for (int depth = 0; memory && depth < MOST_NESTED; depth++) {
        handle parent = NULL, host = NULL;
        size_t bytes = 0, offset = 0, width = 0, height = 0;
        cl_uint type = 0;
        if (GET(type, clGetMemObjectInfo, memory, CL_MEM_TYPE) ||
            GET(bytes, clGetMemObjectInfo, memory, CL_MEM_SIZE))
            return false;
        GET(parent, clGetMemObjectInfo, memory, CL_MEM_ASSOCIATED_MEMOBJECT);
        if (type != CL_MEM_OBJECT_BUFFER) {
            GET(width, clGetImageInfo, memory, CL_IMAGE_WIDTH);
            GET(height, clGetImageInfo, memory, CL_IMAGE_HEIGHT);
            argument->pixels = depth ? argument->pixels : (int64_t)width * (int64_t)height;
            if (!parent)
                GET(parent, clGetImageInfo, memory, CL_IMAGE_BUFFER);
        } else if (parent) {
            GET(offset, clGetMemObjectInfo, memory, CL_MEM_OFFSET);
        }
        if (!parent)
            GET(host, clGetMemObjectInfo, memory, CL_MEM_HOST_PTR);
        if (!argument->bytes && (type == CL_MEM_OBJECT_BUFFER || !parent))
            argument->bytes = bytes;
        argument->start += offset + (uintptr_t)host;
        argument->whole = host ? NULL : memory;
        memory = parent;
    }
    return !memory;
}

void argument_store(struct argument *argument, const struct parameter *parameter, size_t size,
                    const void *value) {
    argument->is_set = true;
    if (parameter->kind >= INPUT) {
        argument->object = object_in(size, value);
        argument->releases = releases[bucket_of(argument->object)];
        argument->is_set = size == sizeof(handle) && (!parameter->is_read || locate(argument));
    } else if (parameter->kind == LOCAL) {
        argument->bytes = size;
    } else if (value && size <= sizeof argument->value) {
        copy_value(argument->value, value, size);
        argument->number = number_of(parameter, size, value);
    } else {
        argument->number = UNKNOWN_NUMBER;
        size = 0;
    }
    argument->size = argument->is_set ? size : 0;
}

bool arguments_overlap(const struct argument *one, const struct argument *other) {
    return one->whole == other->whole && one->start < other->start + other->bytes &&
           other->start < one->start + one->bytes;
}
