#include "platform.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <libgen.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

const char *own_folder;

/* At once: the path may be relative, or a link that does not last. */
__attribute__((constructor(101))) static void find_own_folder(void) {
    Dl_info own;
    char *path = dladdr(&own_folder, &own) ? realpath(own.dli_fname, NULL) : NULL;
    own_folder = path ? dirname(path) : "exec";
}

/* A write past the limit would kill the program. */
static int open_for(const char *path, size_t size) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size)
        return -1;
    return open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

void *map_shared(const char *path, size_t size) {
    int file = open_for(path, size);
    if (file < 0)
        return NULL;
    void *mapped = posix_fallocate(file, 0, size) /* or a full disk would be a SIGBUS */
                       ? MAP_FAILED
                       : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return mapped == MAP_FAILED ? NULL : mapped;
}

char *read_file(const char *path, size_t *size) {
    struct stat status;
    bool is_plain = stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size < INT_MAX;
    FILE *file = is_plain ? fopen(path, "rbe") : NULL;
    if (!file)
        return NULL;
    char *data = calloc(status.st_size + 1, 1);
    *size = data ? fread(data, 1, status.st_size, file) : 0;
    fclose(file);
    return data;
}

bool write_file(const char *path, const void *data, size_t size) {
    int file = open_for(path, size);
    ssize_t step = file < 0 ? -1 : 1;
    for (size_t done = 0; step > 0 && done < size; done += step)
        step = write(file, (const char *)data + done, size - done);
    if (file >= 0 && (close(file) || step <= 0)) {
        unlink(path);
        return false;
    }
    return file >= 0;
}

unsigned process_id(void) { return getpid(); }

unsigned usable_cores(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
}

bool start_thread(void *(*run)(void *)) {
    sigset_t blocked, before;
    pthread_t made;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV); /* a collector may watch its pages by these */
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool is_started = !pthread_create(&made, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return is_started && !pthread_detach(made);
}

void rest(uint64_t nanoseconds) {
    nanosleep(&(struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000}, NULL);
}
