#pragma once
#include <time.h>

#include "state.h"

int read_clock(clockid_t clock, struct timespec *time);
uint64_t now_ns(void);
