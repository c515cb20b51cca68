#pragma once
#include "objects.h"

enum obstacle { NO_OBSTACLE, UNSAFE, WAITED, TORN };

struct pause {
    const struct call *call;
    struct object *const *memories;
    unsigned count;
    uint64_t state;
    enum obstacle obstacle;
};

extern _Atomic int open_user_events;
void pauses_configure(void);
enum obstacle obstacle_to_pause(const struct call *call);
/* Whether the memory has come to rest. Either way, the pause must be ended. */
bool pause_begin(struct pause *pause, cl_uint waits, const handle *wait_list);
bool pause_end(struct pause *pause); /* whether what was read meanwhile can be trusted */
/* For a command of the layer, enqueued with that status. Releases its event. */
bool await_own(struct pause *pause, cl_int status, const handle *event);
uint64_t state_of(struct object *const *memories, unsigned count); /* under the lock */
