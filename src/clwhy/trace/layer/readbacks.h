#pragma once
#include "opencl.h"

#define WAITS cl_uint waits, const handle *wait_list

void readbacks_configure(void);
void readbacks_restart(void); /* in a forked child */
/* Each goes ahead of the program's own command. */
void note_buffer_read(handle queue, handle buffer, size_t offset, size_t size, WAITS);
void note_rectangle_read(handle queue, handle buffer, sizes origin, sizes region, size_t row,
                         size_t slice, WAITS);
void note_image_read(handle queue, handle image, sizes origin, sizes region, WAITS);
void note_shared_read(handle queue, const void *memory, size_t size, WAITS);
void write_readbacks(void); /* those that have arrived */
