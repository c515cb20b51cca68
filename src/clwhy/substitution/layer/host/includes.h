#pragma once
#include "state.h"

/* Of a source, its options, and every file that it may include. 0: more than that goes into it. */
uint64_t digest_of_build(const char *source, const char *options);
