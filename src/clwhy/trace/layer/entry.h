#pragma once
#include "state.h"

/* The hooks for an OpenCL library with these functions; NULL if it must be left alone. */
void *const *admit(cl_uint count, void *const *table, bool is_loader, const char *path);
