#pragma once
#include "state.h"

struct recipe {
    struct recipe *next;
    uint64_t binary, text; /* digests */
    char *options, source[];
};
const struct recipe *recipe_of(const void *binary, size_t size); /* or NULL */
