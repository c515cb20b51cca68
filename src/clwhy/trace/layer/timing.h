#pragma once
#include "queues.h"

extern _Atomic uint64_t total_heat_ns, longest_command_ns;
void command_prepare(struct call *call, int number, handle queue, bool blocking, cl_uint waits);
handle *command_start(struct call *call, handle *event);
cl_int command_end(struct call *call, cl_int status, struct code *code);
void harvest(struct queue *queue);
void harvest_all(void);
