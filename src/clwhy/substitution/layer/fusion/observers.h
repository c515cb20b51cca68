#pragma once
#include "state.h"

/* `send` is for the launches that are held in a queue, or by this thread; with NULL, for any. It
 * returns the first refusal, which the call then reports as its own. */
void observers_start(struct driver *table, cl_int (*send)(handle queue), bool (*any_held)(void));
