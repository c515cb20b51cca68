#pragma once
#include "state.h"

void shortage_start(struct driver *table); /* any stage that shelves memory must */
