/* The trace on disk: records of a fixed size, and JSON notes for what is rare. See ../format.py. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* A record's `call` is a dispatch slot, or one of these. */
enum {
    RECORD_DEVICE_TIMES = 200,
    RECORD_GEOMETRY = 201,    /* of the next launches of the kernel object in `code` */
    RECORD_CLOCK_READS = 202, /* by the program, between two calls; `code` of them of CPU time,
                               * which gave `subject` first and `detail` last */
    RECORD_PAUSE = 203,       /* the layer's own work */
    RECORD_DRAIN = 204,       /* the layer waits for the program's work */
    RECORD_PLACEMENT = 205,   /* the layer makes the driver do a first upload that it put off */
    RECORD_GIVE_UP = 206,     /* a wait of the layer that came to nothing */
};

enum {
    FLAG_BLOCKING = 1 << 0,
    FLAG_WAITS = 1 << 1,     /* it has a wait list */
    FLAG_LAST = 1 << 2,      /* the release of the last reference */
    FLAG_PINNED = 1 << 3,    /* the host's side is memory that the driver mapped */
    FLAG_NO_EFFECT = 1 << 4, /* a launch is known to change nothing; a transfer seems to */
    FLAG_CHECKED = 1 << 5,   /* every byte was compared to find that out */
    FLAG_CAPTURED = 1 << 6,
    FLAG_HOST_DATA = 1 << 7, /* memory that is filled from, or shared with, the host */
    FLAG_EXPOSED = 1 << 8,   /* a kernel could write to the buffer since its last transfer */
    FLAG_RETRY = 1 << 9,     /* a launch does the work of the one that was refused before it */
    FLAG_USAGE = 1 << 15,    /* the clock was getrusage */
};

struct record {
    union {
        struct {
            uint64_t start_ns, end_ns; /* end_ns is 0 while the call blocks */
            uint64_t subject;          /* an object's serial number, or an event's address */
            uint64_t amount;           /* bytes or work-items */
            uint64_t detail;           /* a digest, or an argument's value */
            uint64_t event;            /* the one that the program was given */
            uint64_t fresh_bytes;      /* of memory that no command has used before; or
                                        * which kernel an argument is for */
        };
        struct {
            uint64_t start_ns, end_ns, command, queued_ns;
        } device;
        struct {
            uint64_t global[3], offset[3];
            uint16_t local[3], dimensions;
        } geometry;
    };
    uint32_t site, thread, queue;
    uint32_t code; /* which kernel; or an argument's position */
    int32_t status;
    uint16_t flags, call;
};
_Static_assert(sizeof(struct record) == 80, "format.py reads 80 bytes");

#define NOT_LOGGED UINT64_MAX

/* A file that clwhy and all the traced processes map. See ../control.py. */
extern struct control {
    _Atomic int64_t room;  /* for captures, in bytes */
    _Atomic int32_t error; /* of a write that failed */
    _Atomic int32_t ended; /* a process that outlives its run writes no more */
} *control;

bool log_open(void);
bool disk_has_room(uint64_t bytes, uint64_t spare_bytes);
void log_restart(void); /* in a forked child */
const char *log_stem(void); /* the path that this process's files begin with */
uint64_t log_append(const struct record *record);
void log_update(uint64_t index, const struct record *record);

struct note {
    FILE *text;
    char *data;
    size_t size;
};

bool note_begin(struct note *note, const char *kind);
void note_number(struct note *note, const char *key, uint64_t value);
void note_string(struct note *note, const char *key, const char *value);
void note_quoted(struct note *note, const char *value);
void note_end(struct note *note);
void note_drop(struct note *note);
