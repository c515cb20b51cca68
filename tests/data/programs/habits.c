/* Uncommon habits of programs, one for each argument. */
#include "common.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define ROUNDS 100

static handle program, in, out;

static void *launch_once(void *start) {
    handle kernel = bound(program, "derive", in, filled(1 << 20), 1);
    pthread_barrier_wait(start);
    launch(queue, kernel, 64, NULL);
    return NULL;
}

static void launch_together(void) {
    pthread_t workers[4];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, 4);
    for (int at = 0; at < 4; at++)
        pthread_create(&workers[at], NULL, launch_once, &start);
    for (int at = 0; at < 4; at++)
        pthread_join(workers[at], NULL);
}

static void launch_illegally(handle kernel) {
    size_t items = 1 << 20;
    for (int round = 0; round < ROUNDS; round++)
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, NO_EVENTS);
}

static void release_busy_queues(handle kernel) {
    size_t items = 64;
    for (int round = 0; round < ROUNDS; round++) {
        handle own = clCreateCommandQueue(context, device, 0, NULL), done;
        handle gate = clCreateUserEvent(context, NULL);
        CHECK(clEnqueueNDRangeKernel(own, kernel, 1, NULL, &items, &items, 1, &gate, &done));
        CHECK(clReleaseCommandQueue(own) || clSetUserEventStatus(gate, CL_COMPLETE));
        CHECK(clWaitForEvents(1, &done) || clReleaseEvent(done) || clReleaseEvent(gate));
    }
    _exit(0); /* so that the layer's exit handler cannot make up for it */
}

static void write_to_read_only_memory(void) {
    static float zeros[64];
    cl_ulong flags = CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR;
    out = clCreateBuffer(context, flags, sizeof zeros, zeros, NULL);
    handle kernel = bound(program, "advance", out, out, 1);
    for (int round = 0; round < 8; round++)
        launch(queue, kernel, 64, NULL);
}

/* The frees stay behind a gate, since PoCL 3.0 aborts when it runs them. */
static void free_by_queue(handle kernel) {
    handle own = clCreateCommandQueue(context, device, 0, NULL);
    handle gate = clCreateUserEvent(context, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        void *shared = clSVMAlloc(context, 1, 4096, 0);
        launch(queue, kernel, 64, NULL);
        CHECK(clEnqueueSVMFree(own, 1, &shared, NULL, NULL, 1, &gate, NULL));
    }
    _exit(clFinish(queue));
}

static void leave(int signal) { _exit(0); }

/* The second capture faults on memory that may not be read. */
static void end_during_a_capture(handle kernel) {
    launch(queue, kernel, 64, NULL);
    void *host = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    handle barred = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 1 << 20, host, NULL);
    SET(kernel, 0, barred);
    SET(kernel, 1, barred);
    CHECK(clFinish(queue) || mprotect(host, 1 << 20, PROT_NONE));
    signal(SIGSEGV, leave);
    launch(queue, kernel, 4096, NULL);
}

static void write_among_many_mappings(void) {
    static float pageable[64];
    handle buffers[300];
    void *hosts[300];
    for (int at = 0; at < 300; at++) {
        buffers[at] = clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, 256, NULL, NULL);
        hosts[at] = clEnqueueMapBuffer(queue, buffers[at], 1, CL_MAP_READ, 0, 256, NO_EVENTS, NULL);
    }
    CHECK(clEnqueueWriteBuffer(queue, in, 1, 0, 256, hosts[0], NO_EVENTS));
    CHECK(clEnqueueWriteBuffer(queue, in, 1, 0, 256, hosts[280], NO_EVENTS));
    for (int at = 0; at < 300; at++)
        CHECK(clEnqueueUnmapMemObject(queue, buffers[at], hosts[at], NO_EVENTS));
    CHECK(clEnqueueWriteBuffer(queue, in, 1, 0, 256, pageable, NO_EVENTS));
}

int main(int argc, char **argv) {
    open_device(argc, argv);
    program = build("");
    in = filled(64);
    out = filled(64);
    handle kernel = bound(program, "advance", in, out, 1);
    if (!strcmp(argv[1], "together"))
        launch_together();
    else if (!strcmp(argv[1], "illegal"))
        launch_illegally(kernel);
    else if (!strcmp(argv[1], "busy"))
        release_busy_queues(kernel);
    else if (!strcmp(argv[1], "read-only"))
        write_to_read_only_memory();
    else if (!strcmp(argv[1], "cut-short"))
        end_during_a_capture(kernel);
    else if (!strcmp(argv[1], "mappings"))
        write_among_many_mappings();
    else
        free_by_queue(kernel);
    print_result(out);
}
