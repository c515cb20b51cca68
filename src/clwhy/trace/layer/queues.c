/* The program's queues, and how the layer borrows one. */
#include "queues.h"

#include "objects.h"
#include "state.h"

#include <sched.h>

struct queue *_Atomic all_queues;

struct queue *queue_of(handle queue) {
    struct object *object = object_get(queue, QUEUE);
    return object ? object->queue : NULL;
}

handle queue_borrow(struct queue *queue) {
    LOCK();
    handle borrowed = queue->handle;
    queue->borrowers++;
    UNLOCK();
    if (borrowed)
        driver.clRetainCommandQueue(borrowed);
    queue->borrowers--;
    return borrowed;
}

/* The program's last release must not come between a borrower's look and its retain. */
void queue_await_borrowers(struct queue *queue) {
    while (queue && queue->borrowers)
        sched_yield();
}
