/* Writes the trace through a shared mapping, so that a crash or a kill loses nothing. */
#include "log.h"

#include "now.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define WINDOW_RECORDS 8192 /* a whole number of pages of up to 128 KiB */
#define WINDOW_BYTES (WINDOW_RECORDS * sizeof(struct record))
#define MOST_RECORDS (1024ull * WINDOW_RECORDS)
#define SPARE_BYTES (1 << 20) /* for the report */

struct control *control;

static char folder[PATH_MAX - 256], stem[PATH_MAX - 128];
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;
static struct record *window;
static uint64_t first, count; /* the window's first record, and the next one to write */
static bool stopped;

const char *log_stem(void) { return stem; }

/* No descriptor is kept: programs close those that they don't know. */
static int open_file(const char *suffix, int flags) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.%s", stem, suffix);
    return open(path, flags | O_CREAT | O_CLOEXEC, 0600);
}

static void name_files(void) {
    snprintf(stem, sizeof stem, "%s/%d-%" PRIu64, folder, getpid(), now_ns());
}

static void note_process(void) {
    struct note note;
    if (!note_begin(&note, "process"))
        return;
    note_number(&note, "pid", getpid());
    note_string(&note, "name", program_invocation_short_name);
    const char *preloaded = getenv("LD_PRELOAD");
    note_number(&note, "sees_clocks", preloaded && strstr(preloaded, "libclwhy"));
    note_end(&note);
}

bool disk_has_room(uint64_t bytes, uint64_t spare_bytes) {
    struct statvfs disk;
    return statvfs(folder, &disk) != 0 || !disk.f_blocks ||
           (uint64_t)disk.f_bavail * disk.f_frsize >= bytes + spare_bytes;
}

/* Each run names its control file anew, so no process of an earlier one can join it. */
bool log_open(void) {
    const char *given = getenv("CLWHY_CONTROL"), *name = given ? strrchr(given, '/') : NULL;
    int file = name && strlen(given) < sizeof folder ? open(given, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    void *mapped = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (mapped == MAP_FAILED || (control = mapped)->ended)
        return false;
    memcpy(folder, given, name - given);
    name_files();
    if ((file = open_file("notes", O_WRONLY)) < 0) /* shows that the layer got in */
        control->error = errno;
    close(file);
    return true;
}

void log_restart(void) {
    pthread_mutex_init(&writing, NULL);
    if (window)
        munmap(window, WINDOW_BYTES);
    window = NULL;
    first = count = 0;
    name_files();
}

static void stop(const char *reason) {
    struct note note;
    stopped = true;
    if (note_begin(&note, "stopped")) {
        note_string(&note, "reason", reason);
        note_end(&note);
    }
}

/* The space is claimed first: a store into a hole of a full disk would kill the program. */
static void move_window(void) {
    off_t offset = count * sizeof(struct record);
    struct rlimit largest;
    getrlimit(RLIMIT_FSIZE, &largest);
    if (count == 0)
        note_process();
    if (count >= MOST_RECORDS || offset + WINDOW_BYTES > largest.rlim_cur) {
        stop(count < MOST_RECORDS ? strerror(control->error = EFBIG) : "it reached its size limit");
        return;
    }
    if (!disk_has_room(WINDOW_BYTES, SPARE_BYTES)) {
        stop(strerror(control->error = ENOSPC));
        return;
    }
    int file = open_file("calls", O_RDWR);
    int error = file < 0 ? errno : posix_fallocate(file, offset, WINDOW_BYTES);
    void *mapped = MAP_FAILED;
    if (!error)
        mapped = mmap(NULL, WINDOW_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
    if (mapped == MAP_FAILED) {
        stop(strerror(control->error = error ? error : errno));
    } else {
        if (window)
            munmap(window, WINDOW_BYTES);
        window = mapped;
        first = count;
    }
    close(file);
}

uint64_t log_append(const struct record *record) {
    uint64_t index = NOT_LOGGED;
    pthread_mutex_lock(&writing);
    stopped |= control->ended;
    if (!stopped && (!window || count == first + WINDOW_RECORDS))
        move_window();
    if (!stopped) {
        index = count++;
        struct record *place = &window[index - first];
        memcpy(place, record, offsetof(struct record, call));
        /* Last, so that a record cut short by a kill reads as empty. */
        __atomic_store_n(&place->call, record->call, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&writing);
    return index;
}

void log_update(uint64_t index, const struct record *record) {
    if (control->ended)
        return;
    pthread_mutex_lock(&writing);
    if (index >= first && index < count) {
        window[index - first] = *record;
    } else if (index < first) {
        int file = open_file("calls", O_WRONLY);
        if (pwrite(file, record, sizeof *record, index * sizeof *record) < 0)
            stop(strerror(control->error = errno));
        close(file);
    }
    pthread_mutex_unlock(&writing);
}

bool note_begin(struct note *note, const char *kind) {
    note->text = control->ended ? NULL : open_memstream(&note->data, &note->size);
    return note->text && fprintf(note->text, "{\"note\":\"%s\"", kind);
}

void note_number(struct note *note, const char *key, uint64_t value) {
    fprintf(note->text, ",\"%s\":%" PRIu64, key, value);
}

void note_quoted(struct note *note, const char *value) {
    fputc('"', note->text);
    for (const unsigned char *at = (const void *)(value ? value : ""); *at; at++)
        if (*at < ' ' || *at == '"' || *at == '\\')
            fprintf(note->text, "\\u%04x", *at);
        else
            fputc_unlocked(*at, note->text);
    fputc('"', note->text);
}

void note_string(struct note *note, const char *key, const char *value) {
    fprintf(note->text, ",\"%s\":", key);
    note_quoted(note, value);
}

void note_end(struct note *note) {
    fputs("}\n", note->text);
    fclose(note->text);
    int file = open_file("notes", O_WRONLY | O_APPEND);
    struct rlimit largest;
    struct stat status;
    getrlimit(RLIMIT_FSIZE, &largest);
    if (file < 0 || fstat(file, &status) != 0) {
        control->error = errno;
    } else if (status.st_size + note->size > largest.rlim_cur) {
        control->error = EFBIG; /* the signal for that would kill the program */
    } else { /* one write, so that threads do not mix their lines */
        ssize_t written = write(file, note->data, note->size);
        if (written != (ssize_t)note->size)
            control->error = written < 0 ? errno : ENOSPC;
    }
    close(file);
    free(note->data);
}

void note_drop(struct note *note) {
    fclose(note->text);
    free(note->data);
}
