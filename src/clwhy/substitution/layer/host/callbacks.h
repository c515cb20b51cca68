/* In a callback, a call that blocks or makes a queue may hang the driver. */
#pragma once
#include "state.h"

bool is_in_callback(void);
bool callbacks_are_due(void); /* some event's is still to come, or is running */
void callbacks_start(struct driver *table); /* any stage may */
