/* Tells whether bytes have changed. It need not resist an adversary. */
#include "digest.h"

#define LANES 4
#define SAMPLES 16
#define SAMPLE_BYTES 64

uint64_t digest_of(uint64_t seed, const void *data, size_t size) {
    const char *at = data, *end = at + size;
    uint64_t digest = mix(seed, size), words[LANES];
    if (size >= sizeof words) {
        uint64_t lanes[LANES] = {1, 2, 3, 4};
        for (; (size_t)(end - at) >= sizeof words; at += sizeof words) {
            memcpy(words, at, sizeof words);
            for (int lane = 0; lane < LANES; lane++)
                lanes[lane] = mix(lanes[lane], words[lane]);
        }
        for (int lane = 0; lane < LANES; lane++)
            digest = mix(digest, lanes[lane]);
    }
    for (; at < end; at += 8) {
        uint64_t word = 0;
        memcpy(&word, at, end - at < 8 ? end - at : 8);
        digest = mix(digest, word);
    }
    return digest;
}

uint64_t digest_of_strings(cl_uint count, const char **strings, sizes lengths) {
    uint64_t digest = 0;
    for (cl_uint at = 0; at < count; at++) {
        size_t length = lengths && lengths[at] ? lengths[at] : strlen(strings[at]);
        digest = digest_of(digest, strings[at], length);
    }
    return digest;
}

/* Cheap at any size. Equal results only suggest equal bytes. */
uint64_t digest_of_samples(const void *data, size_t size) {
    if (size <= SAMPLES * SAMPLE_BYTES)
        return digest_of(0, data, size);
    uint64_t digest = 0, step = (size - SAMPLE_BYTES) / (SAMPLES - 1);
    for (int sample = 0; sample < SAMPLES; sample++)
        digest = digest_of(digest, (const char *)data + sample * step, SAMPLE_BYTES);
    return digest;
}
