/* The plan: entries, each of lines, each of words. ../plan_file.py writes it. */
#pragma once
#include "state.h"

struct line {
    const char *key;
    const char **words; /* those after the key, and then NULL */
    size_t count;
};

struct entry {
    const char *kind, *name;
    const struct line *lines;
    size_t count;
};

bool plan_read(bool (*take)(const struct entry *entry)); /* false: it is missing or damaged */

/* Goes through the entry's lines with this key. */
#define EACH_LINE(line, entry, wanted) \
    for (const struct line *line = (entry)->lines; line < (entry)->lines + (entry)->count; line++) \
        if (!strcmp(line->key, wanted))

const char *plan_word(const struct entry *entry, const char *key); /* the first one; or NULL */
uint64_t plan_number(const char *word);                            /* 0 for NULL */
char *plan_file(const char *word, size_t *size); /* to be freed; NULL if it is not as written */
