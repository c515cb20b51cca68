/* What the layer's files share. */
#pragma once
#define _GNU_SOURCE
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "log.h"
#include "opencl.h"

#define EXPORTED __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MILLISECOND 1000000ull
#define MOST_DEVICES 256

/* Guards all the layer's tables. The driver is never called under it: its callbacks come back. */
extern pthread_mutex_t tables;
#define LOCK() pthread_mutex_lock(&tables)
#define UNLOCK() pthread_mutex_unlock(&tables)
extern pthread_cond_t resumed; /* a pause has ended */

/* Initial-exec, since the other models may allocate, and allocators read the clock. */
extern __thread __attribute__((tls_model("initial-exec"))) struct thread {
    uint32_t id;
    int depth; /* of hooks and callbacks */
    uint64_t clock_reads, first_read_ns, last_read_ns;
} thread;

/* entry.c */
extern bool has_loader; /* else the hooks call a driver directly */
/* The hooks for an OpenCL library with these functions; NULL if it must be left alone. */
void *const *admit(cl_uint count, void *const *table, bool is_loader, const char *path);

/* clocks.c */
uint64_t now_ns(void);
void log_clock_reads(void);
void ignore_clock_reads_by_driver_of(handle object);

/* digest.c */
static inline uint64_t mix(uint64_t digest, uint64_t word) {
    digest = (digest ^ word) * 0x9E3779B97F4A7C15ull + 1;
    return digest ^ digest >> 29;
}
uint64_t digest_of(uint64_t seed, const void *data, size_t size);
uint64_t digest_of_samples(const void *data, size_t size);

/* sites.c, python.c */
uint32_t calling_site(void);
void forget_sites(void);
void find_python(void);
void python_restart(void); /* in a forked child */
bool python_line(char *file, char *function, size_t size, int *line);
bool python_waits_for_its_lock(void);

/* binaries.c */
struct recipe {
    struct recipe *next;
    uint64_t binary, text; /* digests */
    char *options, source[];
};
const struct recipe *recipe_of(const void *binary, size_t size); /* or NULL */

/* objects.c */
enum kind { CONTEXT, QUEUE, MEMORY, SAMPLER, PROGRAM, KERNEL, SHARED_MEMORY };
enum origin { FROM_BINARY, FROM_SOURCE, FROM_IL };

struct memory {
    struct object *root; /* itself, unless it is a part of another */
    uint64_t flags, origin, size;
    size_t pixel_bytes; /* 0: a buffer */
    /* The rest is of a root. */
    uint64_t version;          /* changes whenever its contents may */
    uint64_t launched, filled; /* how many kernels may have written, and other device commands */
    uint64_t writers;          /* the bits of the queues that have written to it */
    unsigned writing, holds;   /* calls that are enqueueing a write; pauses that keep those out */
    unsigned maps;
    bool is_shared; /* with the host or another API, or in part out of the layer's reach */
    bool used;      /* by any command */
};

struct program {
    enum origin origin;
    uint64_t text, built; /* digests, without and with the options */
    uint64_t source;      /* the digest of a noted one, or 0 */
    char *options;
    bool options_vary;    /* from device to device */
    bool is_specialized;  /* its IL no longer tells all */
    uint32_t unsettled;   /* the site of a build that returned before it was done, plus one */
    const struct recipe *recipe; /* of a binary, if it was built in this process */
};

/* A kernel function of one build, however many objects the program makes of it. */
struct code {
    struct code *next;
    uint32_t id;
    uint64_t digest;
    enum origin origin;
    char *name, *options;
    const struct recipe *recipe;
    uint64_t launches, finished, finished_ns; /* the last two from samples */
    unsigned captures; /* with those that were replaced */
    unsigned changes;  /* looks in a row that found it at work */
    bool options_vary, checked, matters, refused, dropped, failed;
    struct {
        uint64_t work, items; /* work is 0 if the last launch was accepted */
    } rejected;
    struct {
        uint64_t launch, items, bytes; /* launch is 0 while there is none */
    } capture;
};

struct argument {
    enum { UNKNOWN, VALUE, LOCAL, OBJECT } kind;
    size_t size;
    void *value;
    handle object;
    uint64_t digest; /* of an object: its serial number */
};

struct kernel {
    struct code *code;
    cl_uint count;
    struct argument *arguments;
    uint64_t geometry; /* the digest of the one last logged */
};

struct object {
    struct object *next;
    handle handle;
    enum kind kind;
    uint64_t serial;
    unsigned references, parts;
    union {
        struct memory memory;
        struct program program;
        struct kernel kernel;
        struct queue *queue;
    };
};

struct call;
struct object *object_find(handle handle, enum kind kind); /* under the lock */
struct object *object_get(handle handle, enum kind kind);
struct object *object_created(struct call *call, handle handle, enum kind kind);
void object_released(struct call *call, handle handle, enum kind kind);

/* calls.c */
struct call {
    struct record record;
    uint64_t index;
    struct queue *queue;
    struct pace *pace; /* set if the command is timed */
    handle *wanted_event, own_event;
    struct object *written; /* the root that counts this call as writing */
};

void call_prepare(struct call *call, int number);
void call_start(struct call *call);
void call_begin(struct call *call, int number); /* both */
void call_begin_unplaced(struct call *call, int number); /* with a site only if it fails */
void call_returned(struct call *call);
cl_int call_end(struct call *call, cl_int status);
handle creation_end(struct call *call, handle made, cl_int status, cl_int *status_out);
void log_span(int number, uint64_t start_ns, const struct call *cause);

/* queues.c, timing.c */
#define MOST_PENDING 4096
#define MOST_PROPERTIES 32

struct queue {
    struct queue *next;
    handle handle, device; /* handle is NULL once it is released */
    uint32_t id;
    _Atomic unsigned borrowers;
    bool in_order, hides_profiling;
    cl_ulong properties[MOST_PROPERTIES]; /* as the program gave them */
    size_t property_count;
    pthread_mutex_t harvesting;
    _Atomic uint64_t head, tail;
    struct pending {
        handle event;
        uint64_t command, weight;
        struct pace *pace;
        struct code *code;
    } pending[MOST_PENDING];
};

extern struct queue *_Atomic all_queues; /* only grows; released ones are used again */
extern _Atomic uint64_t total_heat_ns, longest_command_ns;
static inline uint64_t queue_bit(const struct queue *queue) { return 1ull << queue->id % 64; }
struct queue *queue_of(handle handle);
handle queue_borrow(struct queue *queue); /* retained; NULL if the program has released it */
void queue_await_borrowers(struct queue *queue);
void command_prepare(struct call *call, int number, handle queue, bool blocking, cl_uint waits);
handle *command_start(struct call *call, handle *event);
cl_int command_end(struct call *call, cl_int status, struct code *code);
void harvest(struct queue *queue);
void harvest_all(void);

/* memory.c */
enum use { READS, WRITES, UPLOADS }; /* the last writes from the host */
static inline bool is_writable(const struct object *object) {
    return !(object->memory.flags & CL_MEM_READ_ONLY);
}
struct object *command_uses(struct call *call, handle memory, enum use use);
/* These three are called under the lock. */
void root_used(struct call *call, struct object *root);
void await_pauses(struct object *const *memories, unsigned count);
void write_begins(const struct call *call, struct object *root);
void write_ends(struct call *call);
void count_mapping(handle memory, int step);
void mapping_add(const void *start, size_t size);
void mapping_remove(const void *start);
bool is_mapped(const void *address);

/* unseen.c */
extern _Atomic bool has_unseen_memory;
bool changes_unseen(const struct object *memory); /* under the lock */
bool is_foreign_object(handle value, handle kernel);

/* texts.c */
void note_source(uint64_t digest, cl_uint count, const char **strings, sizes lengths);
void note_build_log(const struct call *call, handle program);
char *build_text(handle program, handle device, cl_uint what); /* to be freed; or NULL */

/* launches.c */
#define MOST_OBJECTS 256

struct launch {
    struct call call;
    handle kernel_handle;
    struct kernel *kernel;
    uint64_t number; /* among its code's launches, which other threads go on counting */
    cl_uint dimensions, waits;
    sizes offset, global, local;
    const handle *wait_list;
    bool is_known; /* every argument is */
    unsigned count;
    struct object *memories[MOST_OBJECTS];
    uint64_t contents, state; /* digests of its memory and of the versions, while it is checked */
    struct repeat *checking;
};

void launch_changes_memory(struct launch *launch); /* under the lock */

/* pauses.c */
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

/* reading.c */
typedef bool (*consumer)(void *state, const void *data, size_t offset, size_t size);
bool read_back(struct pause *pause, const struct object *memory, size_t offset, size_t size,
               consumer consume, void *state);
uintptr_t address_on_cpu(struct pause *pause, handle buffer, size_t offset); /* or 0 */
void image_region(handle image, size_t region[3]);

/* checks.c */
void checks_configure(void);
void check_before_launch(struct launch *launch);
void check_after_launch(struct launch *launch, cl_int status);
void check_transfer(struct call *call, struct object *memory, size_t offset, const void *host,
                    cl_uint waits, const handle *wait_list);
void remember_transfer(const struct call *call, const struct object *memory, size_t offset,
                       const void *host);

/* selection.c, capture.c */
void selection_configure(void);
void selection_restart(void); /* in a forked child */
void consider_capture(struct launch *launch);
uint64_t capture_bytes(const struct launch *launch);
bool capture_write(struct launch *launch, struct pause *pause); /* ends the pause */
void capture_remove(const struct code *code, uint64_t launch);
