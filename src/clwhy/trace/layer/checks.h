#pragma once
#include "launch.h"

void checks_configure(void);
void check_before_launch(struct launch *launch);
void check_after_launch(struct launch *launch, cl_int status);
void check_transfer(struct call *call, struct object *memory, size_t offset, const void *host,
                    cl_uint waits, const handle *wait_list);
void remember_transfer(const struct call *call, const struct object *memory, size_t offset,
                       const void *host);
