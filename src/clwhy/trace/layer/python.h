#pragma once
#include "state.h"

void find_python(void);
void python_restart(void); /* in a forked child */
bool python_line(char *file, char *function, size_t size, int *line);
bool python_waits_for_its_lock(void);
