/* Records what the host reads back, so that two runs can be compared. See ../readbacks.py.
 *
 * The layer makes a read of its own, and never waits for it. The program's memory would not do:
 * nothing tells when its read has arrived and the program has not yet changed it.
 */
#include "readbacks.h"

#include "digest.h"
#include "log.h"
#include "objects.h"
#include "state.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#define ROOM_BYTES (512ull << 20)
#define SHARE_OF_ROOM 8 /* for one read, so that the last ones still get some */
#define LEAST_KEPT 1024
#define SPARE_BYTES (16 << 20)
#define LEAST_MAPPED (64 << 10)
#define MOST_HELD_BYTES (256 << 20) /* until the program's next wait */

struct readback {
    struct readback *next;
    handle event;
    _Atomic int owners; /* the list, and perhaps a callback */
    struct header {
        uint64_t number, memory, offset, size, digest, kept, channel_type;
    } header;
    char *data; /* NULL once it is saved */
};

static pthread_mutex_t listing = PTHREAD_MUTEX_INITIALIZER, saving = PTHREAD_MUTEX_INITIALIZER;
static struct readback *first, **last = &first;
static _Atomic uint64_t count, written, held;
static bool enabled;

void readbacks_configure(void) { enabled = getenv("CLWHY_READBACKS") != NULL; }

void readbacks_restart(void) {
    pthread_mutex_init(&listing, NULL);
    *(last = &first) = NULL;
    pthread_mutex_init(&saving, NULL);
    count = written = held = 0;
}

/* A heap would keep the pages of large ones, while it hands fresh ones to those still queued. */
static char *take(size_t size) {
    if (size < LEAST_MAPPED)
        return malloc(size);
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

static void give_back(char *data, size_t size) {
    if (size < LEAST_MAPPED)
        free(data);
    else if (data)
        munmap(data, size);
}

/* Memory that the device never wrote holds the host's own data, or nothing defined. */
static struct readback *begin(handle memory, uint64_t offset, uint64_t size) {
    const struct object *object = enabled && memory ? object_get(memory, MEMORY) : NULL;
    const struct memory *root = object ? &object->memory.root->memory : NULL;
    bool is_due = memory ? root && root->launched + root->filled && size <= root->size : enabled;
    char *data = is_due && size ? take(size) : NULL;
    struct readback *made = data ? malloc(sizeof *made) : NULL;
    if (made)
        *made = (struct readback){
            .owners = 1,
            .header = {count++, object ? object->serial : 0, offset, size},
            .data = data,
        };
    else
        give_back(data, size);
    return made;
}

static void save(struct readback *readback) {
    struct header *header = &readback->header;
    uint64_t share = written < ROOM_BYTES ? (ROOM_BYTES - written) / SHARE_OF_ROOM : 0;
    uint64_t most = share > LEAST_KEPT ? share : LEAST_KEPT;
    header->digest = digest_of(0, readback->data, header->size);
    header->kept = header->size < most ? header->size : most;
    if (!disk_has_room(header->kept, SPARE_BYTES))
        header->kept = 0;
    char path[PATH_MAX];
    struct rlimit largest;
    getrlimit(RLIMIT_FSIZE, &largest);
    snprintf(path, sizeof path, "%s.reads", log_stem());
    size_t size = sizeof *header + header->kept;
    struct iovec parts[] = {{header, sizeof *header}, {readback->data, header->kept}};
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if ((written += size) > largest.rlim_cur) /* the signal for that would kill the program */
        control->error = EFBIG;
    else if (file < 0 || writev(file, parts, 2) != (ssize_t)size)
        control->error = file < 0 ? errno : ENOSPC;
    close(file);
}

/* Each owner calls it once. The lock holds up the program's exit while the other one saves. */
static void arrived(handle event, cl_int status, void *given) {
    (void)event;
    struct readback *readback = given;
    pthread_mutex_lock(&saving);
    if (readback->data && status == CL_COMPLETE && !control->ended)
        save(readback);
    held -= readback->data ? readback->header.size : 0;
    give_back(readback->data, readback->header.size);
    readback->data = NULL;
    pthread_mutex_unlock(&saving);
    if (!--readback->owners)
        free(readback);
}

static void list(struct readback *readback) {
    pthread_mutex_lock(&listing);
    *last = readback;
    last = &readback->next;
    pthread_mutex_unlock(&listing);
}

/* A program may queue reads of more than the host's memory, and then wait once. */
static void end(struct readback *readback, cl_int status) {
    if ((held += readback->header.size) > MOST_HELD_BYTES && status == CL_SUCCESS) {
        readback->owners++;
        if (driver.clSetEventCallback(readback->event, CL_COMPLETE, arrived, readback))
            readback->owners--;
    }
    if (status == CL_SUCCESS)
        list(readback);
    else
        arrived(NULL, status, readback);
}

#define ARRIVES(readback) waits, wait_list, &(readback)->event

void note_buffer_read(handle queue, handle buffer, size_t offset, size_t size, WAITS) {
    struct readback *it = buffer ? begin(buffer, offset, size) : NULL;
    if (it)
        end(it, driver.clEnqueueReadBuffer(queue, buffer, 0, offset, size, it->data, ARRIVES(it)));
}

void note_rectangle_read(handle queue, handle buffer, sizes origin, sizes region, size_t row,
                         size_t slice, WAITS) {
    static const size_t zeros[3];
    bool is_given = buffer && origin && region;
    struct readback *it =
        is_given ? begin(buffer, origin[0], (uint64_t)region[0] * region[1] * region[2]) : NULL;
    if (it)
        end(it, driver.clEnqueueReadBufferRect(queue, buffer, 0, origin, zeros, region, row, slice,
                                               0, 0, it->data, ARRIVES(it)));
}

void note_image_read(handle queue, handle image, sizes origin, sizes region, WAITS) {
    const struct object *object = enabled && region ? object_get(image, MEMORY) : NULL;
    uint64_t pixels = object ? (uint64_t)region[0] * region[1] * region[2] : 0;
    struct readback *it = object ? begin(image, 0, pixels * object->memory.pixel_bytes) : NULL;
    cl_uint format[2] = {0};
    if (!it)
        return;
    ASK(clGetImageInfo, image, CL_IMAGE_FORMAT, format);
    it->header.channel_type = format[1];
    end(it,
        driver.clEnqueueReadImage(queue, image, 0, origin, region, 0, 0, it->data, ARRIVES(it)));
}

void note_shared_read(handle queue, const void *memory, size_t size, WAITS) {
    struct readback *it = begin(NULL, 0, size);
    if (it)
        end(it, driver.clEnqueueSVMMemcpy(queue, 0, it->data, memory, size, ARRIVES(it)));
}

void write_readbacks(void) {
    if (!enabled || control->ended)
        return;
    pthread_mutex_lock(&listing);
    struct readback *pending = first;
    *(last = &first) = NULL;
    pthread_mutex_unlock(&listing);
    while (pending) {
        struct readback *readback = pending;
        cl_int status = CL_COMPLETE;
        pending = readback->next;
        readback->next = NULL;
        ASK(clGetEventInfo, readback->event, CL_EVENT_COMMAND_EXECUTION_STATUS, status);
        handle event = readback->event;
        if (status > CL_COMPLETE) {
            list(readback);
        } else {
            arrived(event, status, readback);
            driver.clReleaseEvent(event);
        }
    }
}
