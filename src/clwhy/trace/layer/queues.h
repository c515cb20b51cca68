#pragma once
#include "objects.h"

extern struct queue *_Atomic all_queues; /* only grows; released ones are used again */
static inline uint64_t queue_bit(const struct queue *queue) { return 1ull << queue->id % 64; }
struct queue *queue_of(handle handle);
handle queue_borrow(struct queue *queue); /* retained; NULL if the program has released it */
void queue_await_borrowers(struct queue *queue);
