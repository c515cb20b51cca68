#include "launch.h"

void shorten(cl_kernel kernel, int n) { SET(kernel, 2, n); }
