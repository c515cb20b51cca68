#pragma once
#include "launch.h"
#include "pauses.h"

uint64_t capture_bytes(const struct launch *launch);
bool capture_write(struct launch *launch, struct pause *pause); /* ends the pause */
void capture_remove(const struct code *code, uint64_t launch);
