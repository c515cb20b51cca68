/* Sees when the program reads a clock, to tell a stopwatch that stops before the device does.
 *
 * These functions take the C library's place when the layer is preloaded. Signal handlers and
 * allocators call them, so they touch the thread's own counters and nothing else.
 */
#include "clocks.h"

#include "log.h"
#include "now.h"
#include "python.h"
#include "state.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static struct range {
    uintptr_t start, size;
} drivers[8];
static _Atomic unsigned driver_count;

static int (*real_gettimeofday)(void *, void *);
static clock_t (*real_times)(void *);

__attribute__((constructor)) static void find_clocks(void) {
    real_gettimeofday = dlsym(RTLD_NEXT, "gettimeofday");
    real_times = dlsym(RTLD_NEXT, "times");
}

static int add_driver(struct dl_phdr_info *module, size_t size, void *function) {
    (void)size;
    for (int at = 0; at < module->dlpi_phnum; at++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[at];
        struct range range = {module->dlpi_addr + segment->p_vaddr, segment->p_memsz};
        if (segment->p_type == PT_LOAD && (uintptr_t)function - range.start < range.size) {
            drivers[driver_count++ % COUNT(drivers)] = range;
            return 1;
        }
    }
    return 0;
}

static bool is_driver(const void *code) {
    for (size_t at = 0; at < COUNT(drivers); at++)
        if ((uintptr_t)code - drivers[at].start < drivers[at].size)
            return true;
    return false;
}

/* Drivers read the clock too, in functions that have no hook. Every object begins with its
 * driver's dispatch table, which leads to that driver's code, if it is made for a loader. */
void ignore_clock_reads_by_driver_of(handle object) {
    void *function = has_loader ? (*(void ***)object)[CALL_clFinish] : (void *)driver.clFinish;
    if (!is_driver(function))
        dl_iterate_phdr(add_driver, function);
}

/* A stopwatch on CPU time may start before the thread's first call. */
static bool count_read(const void *caller, bool is_cpu_time) {
    enum { TIMED_READS = 16 }; /* more than these are a busy wait, which should stay cheap */
    if (!(thread.id || is_cpu_time) || thread.depth || is_driver(caller) ||
        python_waits_for_its_lock())
        return false;
    if (thread.clock_reads < TIMED_READS || is_cpu_time)
        thread.last_read_ns = now_ns();
    if (thread.clock_reads++ == 0)
        thread.first_read_ns = thread.last_read_ns;
    return true;
}

static void count_cpu_read(const void *caller, uint64_t seconds, uint64_t nanoseconds) {
    if (!count_read(caller, true))
        return;
    thread.last_cpu_ns = seconds * 1000000000 + nanoseconds;
    if (thread.cpu_reads++ == 0)
        thread.first_cpu_ns = thread.last_cpu_ns;
}

void log_clock_reads(void) {
    if (!thread.clock_reads)
        return;
    struct record record = {.call = RECORD_CLOCK_READS, .thread = thread.id};
    record.start_ns = thread.first_read_ns;
    record.end_ns = thread.last_read_ns;
    record.amount = thread.clock_reads;
    if ((record.code = thread.cpu_reads)) {
        record.subject = thread.first_cpu_ns;
        record.detail = thread.last_cpu_ns;
        record.flags = thread.read_usage ? FLAG_USAGE : 0;
    }
    thread.clock_reads = thread.cpu_reads = thread.read_usage = 0;
    log_append(&record);
}

/* Named by labels, since the C library's prototypes differ from version to version. */
EXPORTED int seen_clock_gettime(clockid_t, struct timespec *) __asm__("clock_gettime");
EXPORTED int seen_gettimeofday(void *, void *) __asm__("gettimeofday");
EXPORTED clock_t seen_clock(void) __asm__("clock");
EXPORTED int seen_timespec_get(struct timespec *, int) __asm__("timespec_get");
EXPORTED int seen_getrusage(int, void *) __asm__("getrusage");
EXPORTED clock_t seen_times(void *) __asm__("times");

int seen_clock_gettime(clockid_t clock, struct timespec *time) {
    int failed = read_clock(clock, time);
    if (!failed && (clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID))
        count_cpu_read(__builtin_return_address(0), time->tv_sec, time->tv_nsec);
    else
        count_read(__builtin_return_address(0), false);
    return failed;
}

int seen_gettimeofday(void *time, void *zone) {
    count_read(__builtin_return_address(0), false);
    return real_gettimeofday ? real_gettimeofday(time, zone)
                             : syscall(SYS_gettimeofday, time, zone);
}

clock_t seen_clock(void) {
    struct timespec time;
    if (read_clock(CLOCK_PROCESS_CPUTIME_ID, &time))
        return -1;
    count_cpu_read(__builtin_return_address(0), time.tv_sec, time.tv_nsec);
    return time.tv_sec * CLOCKS_PER_SEC + time.tv_nsec / (1000000000 / CLOCKS_PER_SEC);
}

int seen_timespec_get(struct timespec *time, int base) {
    count_read(__builtin_return_address(0), false);
    return base == TIME_UTC && read_clock(CLOCK_REALTIME, time) == 0 ? base : 0;
}

int seen_getrusage(int who, void *usage) {
    int failed = syscall(SYS_getrusage, who, usage);
    const struct rusage *used = usage;
    if (failed || who == RUSAGE_CHILDREN || !thread.id) {
        count_read(__builtin_return_address(0), false);
    } else {
        uint64_t before = thread.cpu_reads;
        count_cpu_read(__builtin_return_address(0), used->ru_utime.tv_sec + used->ru_stime.tv_sec,
                       1000ull * (used->ru_utime.tv_usec + used->ru_stime.tv_usec));
        thread.read_usage |= thread.cpu_reads > before;
    }
    return failed;
}

clock_t seen_times(void *usage) {
    count_read(__builtin_return_address(0), false);
    return real_times ? real_times(usage) : syscall(SYS_times, usage);
}
