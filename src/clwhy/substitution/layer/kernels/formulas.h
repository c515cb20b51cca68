/* Formulas and tests over a launch, as in transforms/formulas.py and preconditions.py. */
#pragma once
#include "arguments.h"

struct range {
    cl_uint dimensions;
    sizes offset, global, local; /* the first and the last may be NULL */
};

struct invocation {
    struct range range;
    const struct argument *arguments;
};

struct formula;

/* Moves past its words, and marks the parameters that it reads. NULL: they make no formula. */
const struct formula *formula_read(const char ***words, struct parameter *parameters, size_t count);
/* A test gives 1 if it holds. UNKNOWN_NUMBER after an overflow or a division by zero. */
int64_t formula_value(const struct formula *formula, const struct invocation *call);
