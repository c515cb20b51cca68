#pragma once
#include "launch.h"

void selection_configure(void);
void selection_restart(void); /* in a forked child */
void consider_capture(struct launch *launch);
