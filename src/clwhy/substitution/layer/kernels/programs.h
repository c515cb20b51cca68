/* The program's own programs, with the digests that the tracer gives them. */
#pragma once
#include "loads.h"

/* The fixes of one of its kernels, in the plan's order, with a kernel object just made of it. */
struct instance *instances_for(handle program, const char *name, handle kernel);
uint64_t program_digest(handle program); /* of its last build; 0 if it is unknown */
void programs_start(struct driver *table);
