/* An extension that calls OpenCL under its own mutex. See python_threads.py. */
#include "common.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
volatile int is_locked;

void prepare(void) { open_device(0, NULL); }

void finish_under_lock(void) {
    pthread_mutex_lock(&lock);
    is_locked = 1;
    host_work(100);
    CHECK(clFinish(queue));
    pthread_mutex_unlock(&lock);
}

void finish(void) { CHECK(clFinish(queue)); }

void take_lock(void) {
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
}
