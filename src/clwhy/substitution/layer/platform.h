/* All that the stages need of the system, beyond C and POSIX threads. */
#pragma once
#include "state.h"

extern const char *own_folder; /* of this library's file, and so of the plan */

void *map_shared(const char *path, size_t size);   /* makes the file if need be; or NULL */
char *read_file(const char *path, size_t *size);   /* with a zero behind; to be freed; or NULL */
bool write_file(const char *path, const void *data, size_t size); /* whole, or not at all */
unsigned process_id(void);
unsigned usable_cores(void);
bool start_thread(void *(*run)(void *)); /* detached; none of the program's signals go to it */
void rest(uint64_t nanoseconds);
