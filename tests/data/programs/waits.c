/* Work that waits for the thread that launches next. Each ends when run plainly. For CPUs only. */
#include "common.h"

#include <pthread.h>
#include <stdatomic.h>


static const char *spinning =
    "kernel void wait_for(volatile global int *flag) { while (!flag[0]); }\n"
    "kernel void give(volatile global int *flag) { flag[0] = 1; }\n";

static _Alignas(4096) volatile int flag[1024];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static handle kernel, waiting, giving;
static atomic_int launched;

static handle on_flag(handle program, const char *name) {
    handle made = clCreateKernel(program, name, NULL);
    handle buffer = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, sizeof flag, (void *)flag, NULL);
    SET(made, 0, buffer);
    return made;
}

static void start(handle on, handle task) {
    CHECK(clEnqueueTask(on, task, NO_EVENTS) || clFlush(on));
}

static void for_the_host(int rounds) {
    for (int round = 0; round < rounds; round++) {
        flag[0] = 0;
        start(queue, waiting);
        launch(queue, kernel, 64, NULL);
        flag[0] = 1;
        CHECK(clFinish(queue));
    }
}

static void for_another_queue(void) {
    handle other = clCreateCommandQueue(context, device, 0, NULL);
    start(queue, waiting);
    launch(queue, kernel, 64, NULL);
    start(other, giving);
    CHECK(clFinish(other));
}

static void take_lock(void *nothing) {
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
}

static void for_a_lock(void) {
    pthread_mutex_lock(&lock);
    CHECK(clEnqueueNativeKernel(queue, take_lock, &(int){0}, 4, 0, NULL, NULL, NO_EVENTS));
    launch(queue, kernel, 64, NULL);
    pthread_mutex_unlock(&lock);
}

static void launch_from_native(void *nothing) {
    launch(queue, kernel, 64, NULL);
    launched = 1;
}

static void launch_from_destructor(handle memory, void *nothing) { launch_from_native(NULL); }

static void from_a_callback(int is_native) {
    if (is_native) {
        CHECK(clEnqueueNativeKernel(queue, launch_from_native, &(int){0}, 4, 0, NULL, NULL,
                                    NO_EVENTS));
    } else { /* the driver's own thread drops the last reference */
        handle doomed = filled(64);
        CHECK(clSetMemObjectDestructorCallback(doomed, launch_from_destructor, NULL));
        start(queue, waiting);
        CHECK(clEnqueueFillBuffer(queue, doomed, &(int){0}, 4, 0, 256, NO_EVENTS));
        CHECK(clReleaseMemObject(doomed));
        flag[0] = 1;
    }
    CHECK(clFlush(queue));
    while (!launched)
        host_work(1);
}

/* The launch's input is still being made on another queue, with nothing to order the two. */
static void beside_a_writer(handle program, handle in, int releases) {
    handle other = clCreateCommandQueue(context, device, 0, NULL);
    handle written;
    launch(other, bound(program, "advance", filled(64), in, 3000000), 64, &written);
    CHECK(releases && clReleaseCommandQueue(other));
    launch(queue, bound(program, "derive", in, filled(64), 3000000), 64, NULL);
    CHECK(clWaitForEvents(1, &written) || clFinish(queue));
    print_result(in);
}

int main(int argc, char **argv) {
    open_device(argc, argv);
    handle program = build(""), out = filled(64);
    kernel = bound(program, "advance", filled(64), out, 1);
    source = spinning;
    handle spinners = build("");
    waiting = on_flag(spinners, "wait_for");
    giving = on_flag(spinners, "give");
    if (!strcmp(argv[1], "host"))
        for_the_host(20);
    else if (!strcmp(argv[1], "queue"))
        for_another_queue();
    else if (!strcmp(argv[1], "lock"))
        for_a_lock();
    else if (!strcmp(argv[1], "writer") || !strcmp(argv[1], "released"))
        beside_a_writer(program, filled(64), !strcmp(argv[1], "released"));
    else
        from_a_callback(!strcmp(argv[1], "native"));
    print_result(out);
}
