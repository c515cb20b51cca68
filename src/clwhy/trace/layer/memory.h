#pragma once
#include "objects.h"

enum use { READS, WRITES, UPLOADS }; /* the last writes from the host */
static inline bool is_writable(const struct object *object) {
    return !(object->memory.flags & CL_MEM_READ_ONLY);
}
struct object *command_uses(struct call *call, handle memory, enum use use);
extern uint64_t launch_count; /* under the lock */
/* These three are called under the lock. */
void root_used(struct call *call, struct object *root);
void await_pauses(struct object *const *memories, unsigned count);
void write_begins(const struct call *call, struct object *root);
void write_ends(struct call *call);
void count_mapping(handle memory, int step);
void mapping_add(const void *start, size_t size);
void mapping_remove(const void *start);
bool is_mapped(const void *address);
void image_region(handle image, size_t region[3]);
