#include "counters.h"

#include "platform.h"

/* Two processes may each add one of a name; the reader sums them. The first counts the others. */
static struct named {
    counter value;
    char name[248];
} *all;
#define ROOM 2048

const char *log_folder;

void counters_open(void) {
    const char *given = getenv("CLWHY_EXEC_LOG");
    char path[PATH_MAX];
    if (!given)
        return;
    snprintf(path, sizeof path, "%s/counters", given);
    if ((all = map_shared(path, ROOM * sizeof *all)))
        log_folder = strdup(given);
}

counter *counter_for(const char *fix, const char *what, const char *detail) {
    static counter unlogged;
    char name[sizeof all->name];
    if (!log_folder)
        return &unlogged;
    snprintf(name, sizeof name, "%s\t%s\t%s", fix, what, detail);
    for (int64_t at = 1; at <= all->value && at < ROOM; at++)
        if (!strncmp(all[at].name, name, sizeof name))
            return &all[at].value;
    int64_t at = ++all->value;
    if (at < 1 || at >= ROOM)
        return &unlogged;
    strcpy(all[at].name, name);
    return &all[at].value;
}
