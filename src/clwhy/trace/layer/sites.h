#pragma once
#include "state.h"

uint32_t calling_site(void);
void forget_sites(void);
