/* Whether a build is the one that an entry of the plan was made for, and the entry's own build. */
#pragma once
#include "plan.h"

/* `built` is the digest of a program with its options. */
bool binding_names(const struct entry *entry, uint64_t built, const char *kernel);
/* These log why not. */
bool binding_has_headers(const struct entry *entry);
bool binding_has_device(const struct entry *entry, handle device);
handle binding_build(const struct entry *entry, handle context, handle device); /* or NULL */
