/* An exit handler or a static destructor may run after the driver's own, and a child of a fork has
 * none of the driver's threads. There, a call that the program did not make may crash or hang. */
#pragma once
#include "state.h"

extern atomic_bool is_ending;
void watch_for_ending(void); /* as late as can be, since the last handler runs first */
