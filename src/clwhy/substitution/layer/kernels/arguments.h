/* What is known of the arguments that a program has set. */
#pragma once
#include "state.h"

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

bool parameter_read(struct parameter *parameter, const char *word);
bool argument_is(const struct argument *argument, const struct parameter *parameter, size_t size,
                 const void *value);
/* After the driver has accepted it. False: the argument is as it was. */
bool argument_store(struct argument *argument, const struct parameter *parameter, size_t size,
                    const void *value);
bool arguments_overlap(const struct argument *one, const struct argument *other);

/* While this count stays the same, an address names the same buffer or queue. */
unsigned releases_at(handle object);
void arguments_start(struct driver *table);
