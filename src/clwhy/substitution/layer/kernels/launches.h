#pragma once
#include "state.h"

void launches_start(struct driver *table);
