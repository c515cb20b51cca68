/* Images over the program's buffers. Each lasts as long as the program holds its buffer. */
#pragma once
#include "loads.h"

handle view_of(const struct load *load, const struct view_shape *shape, handle buffer); /* or NULL */
void view_keep_until(handle view, handle event);
void views_start(struct driver *table);
