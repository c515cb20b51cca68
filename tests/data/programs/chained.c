/* Launches three kernels that can be fused, in many ways, and prints all that it can observe. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"

#define ITEMS 4096
#define GET(function, variable, ...) function(__VA_ARGS__, sizeof(variable), &(variable), NULL)

enum { FIRST, SECOND, THIRD };
static handle program;
static __thread handle kernels[3], buffers[4];

static handle numbers(int step) {
    int data[ITEMS];
    for (int at = 0; at < ITEMS; at++)
        data[at] = at * step;
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, NULL);
}

static cl_int go(int which, int n, size_t items, EVENTS) {
    size_t group = 64;
    SET(kernels[which], 0, buffers[which]);
    SET(kernels[which], 1, buffers[which + 1]);
    SET(kernels[which], 2, n);
    return clEnqueueNDRangeKernel(queue, kernels[which], 1, NULL, &items, &group, waits, wait_list,
                                  event);
}

static void step(int which, int n) { CHECK(go(which, n, ITEMS, NO_EVENTS)); }

static void show(void) {
    for (int which = 0; which < 4; which++) {
        unsigned data[ITEMS], sum = 0;
        CHECK(clEnqueueReadBuffer(queue, buffers[which], 1, 0, sizeof data, data, NO_EVENTS));
        for (int at = 0; at < ITEMS; at++)
            sum = sum * 31 + data[at];
        printf("%x%c", sum, which < 3 ? ' ' : '\n');
    }
}

static void rounds(void) {
    for (int n = 1; n <= 5; n++)
        step(FIRST, n), step(SECOND, n), step(THIRD, n);
}

/* Nothing else ever reads the third buffer. */
static void handed_on(void) {
    handle kept = buffers[2];
    buffers[2] = clCreateBuffer(context, 0, 4 * ITEMS, NULL, NULL);
    rounds();
    clReleaseMemObject(buffers[2]);
    buffers[2] = kept;
}

static void *finish(void *theirs) { return memcpy(buffers, theirs, sizeof buffers), show(), NULL; }

static void interrupted(void) {
    pthread_t other;
    step(FIRST, 1), show(), step(SECOND, 1), step(THIRD, 1);
    step(FIRST, 2), step(SECOND, 2);
    pthread_create(&other, NULL, finish, buffers), pthread_join(other, NULL);
    step(FIRST, 3), step(FIRST, 4), step(SECOND, 4), step(THIRD, 4), show();
    step(FIRST, 5);
    fflush(stdout);
    if (!fork())
        _exit(0);
    wait(NULL);
    printf("%d\n", go(SECOND, 5, ITEMS - 1, NO_EVENTS));
    printf("%d\n", go(FIRST, 6, ITEMS - 1, NO_EVENTS));
}

static void unlike(void) {
    step(FIRST, 1), step(SECOND, 2), step(THIRD, 1), show();
    step(FIRST, 3), CHECK(go(SECOND, 3, ITEMS / 2, NO_EVENTS)), step(THIRD, 3), show();
    handle last = buffers[3];
    buffers[3] = buffers[0];
    step(FIRST, 4), step(SECOND, 4), step(THIRD, 4);
    buffers[3] = last;
}

static void temporaries(void) {
    for (int n = 1; n <= 3; n++)
        for (int which = FIRST; which <= THIRD; which++) {
            char name[99];
            GET(clGetKernelInfo, name, kernels[which], CL_KERNEL_FUNCTION_NAME);
            step(which, n);
            clReleaseKernel(kernels[which]), clReleaseMemObject(buffers[which]);
            kernels[which] = clCreateKernel(program, name, NULL), buffers[which] = numbers(n);
            if (n == 2 && which == SECOND)
                clFlush(queue);
        }
}

static void on_done(handle event, cl_int status, void *out) {
    cl_ulong end;
    *(_Atomic(handle) *)out =
        status || GET(clGetEventProfilingInfo, end, event, CL_PROFILING_COMMAND_END) ? out : event;
}

static void events(void) {
    handle made[3], owner, other = clCreateCommandQueue(context, device, 0, NULL);
    cl_ulong start, end, before = 0;
    cl_int status;
    cl_uint type;
    _Atomic(handle) told = NULL;
    CHECK(go(FIRST, 3, ITEMS, 0, NULL, made));
    do /* with no flush, as many programs do */
        GET(clGetEventInfo, status, made[0], CL_EVENT_COMMAND_EXECUTION_STATUS);
    while (status > CL_COMPLETE);
    clReleaseEvent(made[0]);
    for (int at = FIRST; at <= THIRD; at++)
        CHECK(go(at, 2, ITEMS, at > 0, at ? &made[at - 1] : NULL, &made[at]));
    CHECK(clSetEventCallback(made[0], CL_COMPLETE, on_done, &told));
    clFlush(queue);
    CHECK(clEnqueueReadBuffer(other, buffers[2], 1, 40, 4, &status, 1, &made[1], NULL));
    CHECK(clWaitForEvents(3, made));
    while (!told)
        host_work(1);
    printf("read %d, told %d, %d\n", status, told == made[0], clSetUserEventStatus(made[0], 0));
    for (int at = FIRST; at <= THIRD; at++) {
        GET(clGetEventInfo, status, made[at], CL_EVENT_COMMAND_EXECUTION_STATUS);
        GET(clGetEventInfo, type, made[at], CL_EVENT_COMMAND_TYPE);
        GET(clGetEventInfo, owner, made[at], CL_EVENT_COMMAND_QUEUE);
        CHECK(GET(clGetEventProfilingInfo, start, made[at], CL_PROFILING_COMMAND_START));
        CHECK(GET(clGetEventProfilingInfo, end, made[at], CL_PROFILING_COMMAND_END));
        printf("%d %x %d %d\n", status, type, owner == queue, before <= start && start < end);
        before = end;
        clReleaseEvent(made[at]);
    }
    handle gate = clCreateUserEvent(context, NULL);
    CHECK(go(FIRST, 4, ITEMS, 1, &gate, made));
    step(SECOND, 4), step(THIRD, 4), clFlush(queue), host_work(20);
    GET(clGetEventInfo, status, made[0], CL_EVENT_COMMAND_EXECUTION_STATUS);
    printf("gated %d\n", status > CL_COMPLETE);
    clSetUserEventStatus(gate, CL_COMPLETE);
    clReleaseEvent(made[0]), clReleaseEvent(gate), clReleaseCommandQueue(other);
}

static void follow(handle event, cl_int status, void *first) {
    if (*(handle *)first)
        CHECK(clEnqueueMarkerWithWaitList(queue, 1, first, NULL));
}

/* Fusion goes on once the callback has come. */
static void called_back(void) {
    handle ahead, first = NULL;
    alarm(60);
    CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &ahead));
    CHECK(clSetEventCallback(ahead, CL_COMPLETE, follow, &first));
    CHECK(go(FIRST, 1, ITEMS, 0, NULL, &first));
    CHECK(clFinish(queue));
    clReleaseEvent(ahead), clReleaseEvent(first);
    rounds();
}

static void release_queue(void) { clReleaseCommandQueue(queue); }

__attribute__((constructor)) static void before_the_driver(void) {
    if (getenv("SPY_SHUT_DOWN"))
        atexit(release_queue);
}

static void unfinished(void) { rounds(), clFinish(queue), step(FIRST, 1), exit(0); }

static void in_vain(void) {
    for (int n = 0; n < 200; n++)
        step(FIRST, n), clFlush(queue);
}

static void slowly(void) {
    for (int n = 0; n < 60; n++)
        step(FIRST, n), host_work(2), step(SECOND, n), step(THIRD, n);
}

static void set_up(void) {
    const char *names[] = {"first", "second", "third"};
    for (int at = 0; at < 4; at++)
        buffers[at] = numbers(at + 1);
    for (int at = 0; at < 3; at++)
        kernels[at] = clCreateKernel(program, names[at], NULL);
}

static void wind_up(void) {
    show();
    for (int at = 0; at < 4; at++)
        clReleaseMemObject(buffers[at]);
    for (int at = 0; at < 3; at++)
        clReleaseKernel(kernels[at]);
}

/* In the one queue. Each round feeds the next. */
static void *go_round(void *unused) {
    set_up();
    for (int n = 1; n < 600; n += 2) {
        handle made[3];
        for (int at = FIRST; at <= THIRD; at++)
            CHECK(go(at, n, ITEMS, 0, NULL, &made[at]));
        CHECK(clEnqueueCopyBuffer(queue, buffers[3], buffers[0], 0, 0, 4 * ITEMS, 1, made, NULL));
        if (n % 7 == 0)
            CHECK(clWaitForEvents(1, &made[n % 3]));
        for (int at = FIRST; at <= THIRD; at++)
            clReleaseEvent(made[at]);
    }
    flockfile(stdout), wind_up(), funlockfile(stdout);
    return NULL;
}

static void threads(void) {
    pthread_t all[3];
    for (int at = 0; at < 3; at++)
        pthread_create(&all[at], NULL, go_round, NULL);
    for (int at = 0; at < 3; at++)
        pthread_join(all[at], NULL);
}

int main(int argc, char **argv) {
    static char read[4096];
    fread(read, 1, sizeof read - 1, fopen(argv[2], "r"));
    const char *text = read;
    open_device(argc, argv);
    clReleaseCommandQueue(queue);
    queue = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
    program = clCreateProgramWithSource(context, 1, &text, NULL, NULL);
    CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    set_up();
#define SCENE(name) \
    if (!strcmp(argv[1], #name)) \
        name();
    SCENE(threads)
    SCENE(rounds)
    SCENE(handed_on)
    SCENE(interrupted)
    SCENE(unlike)
    SCENE(temporaries)
    SCENE(events)
    SCENE(called_back)
    SCENE(unfinished)
    SCENE(in_vain)
    SCENE(slowly)
    wind_up();
    clReleaseProgram(program), clReleaseCommandQueue(queue), clReleaseContext(context);
}
