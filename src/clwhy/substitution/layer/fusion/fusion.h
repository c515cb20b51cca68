/* One launch in place of several. ../../fused_fix.py writes these fixes. */
#pragma once
#include "../kernels/fixes.h"

#define MOST_MEMBERS 16

struct fusion {
    struct fix *whole;
    size_t count;
    struct member {
        const struct fix *fix; /* it launches nothing, but its instances know the arguments */
        bool is_grouped;       /* the shape of its groups matters */
        size_t *places;        /* of each parameter, among those of the whole */
    } members[MOST_MEMBERS];
    counter *broken, *unlike;
    unsigned misses, rest; /* times in a row that holding was in vain; chances to let pass */
};

bool fusion_read(struct fix *whole); /* if its entry has members */
