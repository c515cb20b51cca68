#pragma once
#include "pauses.h"

typedef bool (*consumer)(void *state, const void *data, size_t offset, size_t size);
bool read_back(struct pause *pause, const struct object *memory, size_t offset, size_t size,
               consumer consume, void *state);
uintptr_t address_on_cpu(struct pause *pause, handle buffer, size_t offset); /* or 0 */
