#pragma once
#include "state.h"

bool are_held(void);
void fusions_start(struct driver *table);
