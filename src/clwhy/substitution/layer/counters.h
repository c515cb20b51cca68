/* Named counters in a file that all processes map, so a crash loses nothing. See ../log.py. */
#pragma once
#include "state.h"

typedef _Atomic int64_t counter;

extern const char *log_folder; /* NULL: nothing is logged */

void counters_open(void);
/* Never NULL. It takes a search, so keep those that calls count on. */
counter *counter_for(const char *fix, const char *what, const char *detail);

static inline void count_up(counter *which, int64_t amount) {
    if (log_folder)
        atomic_fetch_add_explicit(which, amount, memory_order_relaxed);
}
