/* Images over the program's buffers. Each lasts as long as the program holds its buffer. */
#pragma once
#include "loads.h"

/* NULL if there can be none. */
handle view_of(const struct load *load, const struct view_shape *shape, handle buffer);
void view_keep_until(handle view, handle event);
void views_start(struct driver *table);
