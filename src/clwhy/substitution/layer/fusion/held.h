#pragma once
#include "state.h"

void fusions_start(struct driver *table);
