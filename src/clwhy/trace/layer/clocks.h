#pragma once
#include "state.h"

void log_clock_reads(void);
void ignore_clock_reads_by_driver_of(handle object);
