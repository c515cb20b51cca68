/* Between loader.c, which the tracer and the exec library share, and the entry.c of each. */
#pragma once
#include "state.h"

/* The hooks for an OpenCL library with these functions; NULL if it must be left alone. */
void *const *admit(cl_uint count, void *const *table, bool is_loader, const char *path);
void take_functions(cl_uint count, void *const *table); /* into `driver`, those that are there */

bool layer_rebinds(void);
void layer_prepare(void); /* outside the lock, so it may call the linker */
bool layer_open(void);    /* whether it has work to do */
void layer_start(cl_uint count, void *const *table, void **hooks);
void layer_passes_over(const char *path); /* an OpenCL library that it cannot serve */
