#pragma once
#include "state.h"

static inline uint64_t mix(uint64_t digest, uint64_t word) {
    digest = (digest ^ word) * 0x9E3779B97F4A7C15ull + 1;
    return digest ^ digest >> 29;
}
uint64_t digest_of(uint64_t seed, const void *data, size_t size);
uint64_t digest_of_strings(cl_uint count, const char **strings, sizes lengths);
static inline uint64_t digest_of_text(uint64_t seed, const char *text) {
    return digest_of(seed, text, strlen(text));
}
uint64_t digest_of_samples(const void *data, size_t size);
