/* What is known of the arguments that a program has set. */
#pragma once
#include "table.h"

#define UNKNOWN_NUMBER INT64_MIN

struct parameter {
    enum { VALUE, SIGNED, UNSIGNED, LOCAL, INPUT, OUTPUT } kind; /* the last two are memory */
    size_t size;  /* of an integer */
    bool is_read; /* memory whose place or size matters */
};

struct argument {
    bool is_set;
    size_t size; /* as it was set; 0 if that is forgotten */
    union {
        handle object;
        unsigned char value[16];
    };
    unsigned releases; /* of the object's address, then */
    int64_t number, bytes, pixels;
    handle whole;   /* the allocation that it lies in; NULL for the host's memory */
    uint64_t start; /* in that */
};

/* While the count at an address stays the same, that names the same buffer. */
extern _Atomic unsigned releases[1 << TABLE_BITS];

/* The usual sizes take no call. */
static inline void copy_value(void *to, const void *value, size_t size) {
    if (size == 4)
        memcpy(to, value, 4);
    else if (size == 8)
        memcpy(to, value, 8);
    else
        memcpy(to, value, size);
}

static inline handle object_in(size_t size, const void *value) {
    handle object = NULL;
    if (value && size == sizeof object)
        memcpy(&object, value, sizeof object);
    return object;
}

static inline bool argument_is(const struct argument *argument, const struct parameter *parameter,
                               size_t size, const void *value) {
    if (argument->size != size || !size)
        return false;
    if (parameter->kind >= INPUT)
        return argument->object == object_in(size, value) &&
               argument->releases == releases[bucket_of(argument->object)];
    if (parameter->kind == LOCAL)
        return !value;
    bool may_be_object = parameter->kind == VALUE && size == sizeof(handle);
    return value && !may_be_object &&
           !(size == 4 ? memcmp(argument->value, value, 4) : memcmp(argument->value, value, size));
}

bool parameter_read(struct parameter *parameter, const char *word);
/* After the driver has accepted it. */
void argument_store(struct argument *argument, const struct parameter *parameter, size_t size,
                    const void *value);
bool arguments_overlap(const struct argument *one, const struct argument *other);
void arguments_start(struct driver *table);
