/* What the program can do past all stages, with the extensions' functions that it has fetched. */
#pragma once
#include "state.h"

extern struct fetched {
    atomic_bool arguments, queues, commands;
} fetched;

void fetched_start(struct driver *table); /* any stage may */
