/* Threads that help with a copy in the host's memory. They end when idle. */
#pragma once
#include "state.h"

void copiers_wake(void); /* a copy is about to come */
void copy_together(void *to, const void *from, size_t size);
