#pragma once
#include "state.h"

struct image_description { /* cl_image_desc */
    cl_uint type;
    size_t width, height, depth, layers, row_pitch, slice_pitch;
    cl_uint levels, samples;
    handle buffer;
};
