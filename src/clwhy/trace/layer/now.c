/* The clock, read past the layer's own stand-in for clock_gettime. */
#include "now.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

static int (*real_clock_gettime)(clockid_t, struct timespec *);

__attribute__((constructor)) static void find_clock(void) {
    real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
}

int read_clock(clockid_t clock, struct timespec *time) {
    return real_clock_gettime ? real_clock_gettime(clock, time)
                              : syscall(SYS_clock_gettime, clock, time);
}

uint64_t now_ns(void) {
    struct timespec time;
    read_clock(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}
