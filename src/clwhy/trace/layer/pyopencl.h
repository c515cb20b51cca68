#pragma once

void make_pyopencl_build_from_source(void); /* call it when a context is made */
