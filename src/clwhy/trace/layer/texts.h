#pragma once
#include "calls.h"

void note_source(uint64_t digest, cl_uint count, const char **strings, sizes lengths);
void note_build_log(const struct call *call, handle program);
char *build_text(handle program, handle device, cl_uint what); /* to be freed; or NULL */
