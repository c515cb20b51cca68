#pragma once
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opencl.h"

#define EXPORTED __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MILLISECOND 1000000ull
#define MOST_DEVICES 256

/* Guards all the layer's tables. The driver is never called under it: its callbacks come back. */
extern pthread_mutex_t tables;
#define LOCK() pthread_mutex_lock(&tables)
#define UNLOCK() pthread_mutex_unlock(&tables)
extern pthread_cond_t resumed; /* a pause has ended */

/* Initial-exec, since the other models may allocate, and allocators read the clock. */
extern __thread __attribute__((tls_model("initial-exec"))) struct thread {
    uint32_t id;
    int depth; /* of hooks and callbacks */
    uint64_t clock_reads, first_read_ns, last_read_ns;
    uint64_t cpu_reads, first_cpu_ns, last_cpu_ns; /* of those, the ones of CPU time */
    bool read_usage;
} thread;

extern bool has_loader; /* else the hooks call a driver directly */
