#pragma once
#include "calls.h"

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
    uint64_t used;  /* 0, or one more than the launches before the last command on it */
};

struct program {
    enum origin origin;
    uint64_t text, built; /* digests, without and with the options */
    uint64_t source;      /* the digest of a noted one, or 0 */
    char *options;
    bool options_vary;    /* from device to device */
    bool is_specialized;  /* its IL no longer tells all */
    bool has_parts;       /* it was linked from several, so no one text is its source */
    uint32_t unsettled;   /* the site of a build that returned before it was done, plus one */
    const struct recipe *recipe; /* if compiled or linked; of a binary, if this process built it */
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
    unsigned settings; /* of its arguments, as far as they are placed */
    unsigned changes;  /* looks in a row that found it at work */
    bool options_vary, checked, matters, refused, dropped, failed, searched, has_parts;
    struct {
        uint64_t work, items; /* work is 0 if the last launch was accepted */
    } rejected;
    struct {
        uint64_t launch, items, bytes; /* launch is 0 while there is none */
    } capture;
};

struct argument {
    enum { UNKNOWN, VALUE, LOCAL, OBJECT, SHARED } kind;
    size_t size;
    void *value;
    handle object; /* or a pointer to shared memory */
    uint64_t digest; /* of an object: its serial number */
};

struct kernel {
    struct code *code;
    cl_uint count;
    struct argument *arguments;
    uint64_t geometry; /* the digest of the one last logged */
    void **indirect;   /* the shared memory that clSetKernelExecInfo named */
    size_t indirect_count;
    bool reaches_system; /* any memory of the host */
    bool uses_shared;    /* it has been given shared virtual memory */
};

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
        handle event, marker;
        uint64_t command, weight;
        struct pace *pace;
        struct code *code;
    } pending[MOST_PENDING];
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

extern _Atomic bool has_unseen_memory; /* some may change with no call that the layer sees */

struct object *object_find(handle handle, enum kind kind); /* under the lock */
struct object *object_after(const struct object *object, enum kind kind); /* likewise */
struct object *object_get(handle handle, enum kind kind);
struct object *object_created(struct call *call, handle handle, enum kind kind);
struct code *code_for(const struct program *program, const char *name);
void object_released(struct call *call, handle handle, enum kind kind);
