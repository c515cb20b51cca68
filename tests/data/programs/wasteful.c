/* Makes everything anew, and prints all that could tell it from being reused. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"

#define ITEMS (1 << 16)
#define BYTES (4 * ITEMS)
#define GET(function, variable, ...) function(__VA_ARGS__, sizeof(variable), &(variable), NULL)

static const char *adding =
    "#warning mind\n#include \"step.h\"\n"
    "kernel void add(global int *x, int n) { x[get_global_id(0)] += STEP + n; }\n"
    "kernel void share(local int *l) { l[0] = 1; }\n";

static void write_header(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    fputs(text, file);
    fclose(file);
}

static handle made_of(const char *text) {
    return clCreateProgramWithSource(context, 1, &text, NULL, NULL);
}

static handle adder(void) {
    write_header("step.h", "#define STEP 0\n");
    handle program = made_of(adding);
    CHECK(clBuildProgram(program, 0, NULL, "-I .", NULL, NULL));
    handle kernel = clCreateKernel(program, "add", NULL);
    clReleaseProgram(program);
    return kernel;
}

static void add(handle on, handle kernel, handle buffer, int n, handle gate) {
    size_t items = ITEMS;
    SET(kernel, 0, buffer);
    SET(kernel, 1, n);
    CHECK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &items, NULL, !!gate, gate ? &gate : NULL,
                                 NULL));
}

static int last_of(handle on, handle buffer) {
    int value;
    CHECK(clEnqueueReadBuffer(on, buffer, 1, BYTES - 4, 4, &value, NO_EVENTS));
    return value;
}

static handle zeros(void) {
    static int none[ITEMS];
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, none, NULL);
}

static void on_built(handle program, void *out) {
    cl_int status;
    GET(clGetProgramBuildInfo, status, program, device, CL_PROGRAM_BUILD_STATUS);
    *(_Atomic(handle) *)out = status ? out : program;
}

static void build_and_use(const char *options) {
    handle program = made_of(adding), owner, buffer = zeros();
    _Atomic(handle) told = NULL;
    char log[4096] = "", given[99] = "", text[999] = "";
    printf("unbuilt %d, ", !clCreateKernel(program, "add", NULL));
    CHECK(clBuildProgram(program, 1, &device, options, on_built, &told));
    while (!told)
        host_work(1);
    GET(clGetProgramBuildInfo, log, program, device, CL_PROGRAM_BUILD_LOG);
    GET(clGetProgramBuildInfo, given, program, device, CL_PROGRAM_BUILD_OPTIONS);
    handle kernel = clCreateKernel(program, "add", NULL);
    printf("told %d, log %d, %s, busy %d, ", told == program, !!strstr(log, "mind"), given,
           clBuildProgram(program, 0, NULL, options, NULL, NULL));
    GET(clGetKernelInfo, owner, kernel, CL_KERNEL_PROGRAM);
    GET(clGetProgramInfo, text, owner, CL_PROGRAM_SOURCE);
    clReleaseProgram(program);
    add(queue, kernel, buffer, 0, NULL);
    printf("own %d %d, step %d\n", owner == program, !strcmp(text, adding), last_of(queue, buffer));
    clReleaseKernel(kernel);
    clReleaseMemObject(buffer);
}

static void builds(void) {
    write_header("step.h", "#include \"inner.h\"\n");
    for (int round = 0; round < 6; round++) {
        write_header("inner.h", round == 4 ? "#define STEP 2\n" : "#define STEP 1\n");
        build_and_use("-I .");
    }
    for (int round = 0; round < 2; round++) {
        handle broken = made_of("kernel void k() { nothing; }");
        printf("%d\n", clBuildProgram(broken, 0, NULL, NULL, NULL, NULL));
        clReleaseProgram(broken);
    }
}

static void contexts(void) {
    write_header("step.h", "#define STEP 3\n");
    for (int round = 0; round < 5; round++) {
        build_and_use("-I .");
        clReleaseCommandQueue(queue);
        clReleaseContext(context);
        context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
        queue = clCreateCommandQueue(context, device, 0, NULL);
    }
}

static void kernels(void) {
    handle program = made_of(adding), buffer = zeros();
    size_t items = ITEMS;
    write_header("step.h", "#define STEP 0\n");
    CHECK(clBuildProgram(program, 0, NULL, "-I .", NULL, NULL));
    clReleaseKernel(clCreateKernel(program, "add", NULL));
    for (int round = 0; round < 3; round++) {
        handle kernel = clCreateKernel(program, "add", NULL),
               other = clCreateKernel(program, "add", NULL);
        SET(kernel, 0, buffer);
        printf("apart %d, unset %d, ", kernel != other,
               clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, NO_EVENTS));
        add(queue, kernel, buffer, round, NULL);
        add(queue, other, buffer, 10, NULL);
        clRetainKernel(kernel);
        clReleaseKernel(kernel), clReleaseKernel(kernel), clReleaseKernel(other);
        cl_ulong bytes;
        kernel = clCreateKernel(program, "share", NULL);
        GET(clGetKernelWorkGroupInfo, bytes, kernel, device, CL_KERNEL_LOCAL_MEM_SIZE);
        CHECK(clSetKernelArg(kernel, 0, 1024, NULL));
        clReleaseKernel(kernel);
        printf("local %d, sum %d\n", (int)bytes, last_of(queue, buffer));
    }
    /* A driver lets go of a kernel a little after its launch. */
    for (int tries = 0; clBuildProgram(program, 0, NULL, "-I .", NULL, NULL); host_work(10))
        CHECK(++tries == 500);
    clReleaseProgram(program);
    clReleaseMemObject(buffer);
}

/* Leaves some in the pool, ready. */
static void churn(handle kernel, int rounds) {
    for (int round = 0; round < rounds; round++) {
        handle buffer = clCreateBuffer(context, 0, BYTES, NULL, NULL);
        CHECK(!buffer);
        add(queue, kernel, buffer, 7, NULL);
        if (last_of(queue, buffer) != 7)
            fputs("dirty\n", stderr);
        clReleaseMemObject(buffer);
        host_work(20);
    }
}

static void on_end(handle buffer, void *ended) { *(_Atomic int *)ended = 1; }

static void buffers(void) {
    static int data[ITEMS];
    handle kernel = adder(), other = clCreateCommandQueue(context, device, 0, NULL);
    churn(kernel, 8);
    /* Each is released with a launch still to come: in a queue that stays, and in one that ends. */
    for (int ends = 0; ends < 2; ends++) {
        handle gate = clCreateUserEvent(context, NULL),
               late = clCreateBuffer(context, 0, BYTES, NULL, NULL);
        handle done, made[4];
        add(other, kernel, late, 100, gate);
        CHECK(clEnqueueMarkerWithWaitList(other, 0, NULL, &done));
        if (ends)
            clReleaseCommandQueue(other);
        clReleaseMemObject(late);
        host_work(50);
        for (int at = 0; at < 4; at++) {
            made[at] = clCreateBuffer(context, 0, BYTES, NULL, NULL);
            CHECK(clEnqueueWriteBuffer(queue, made[at], 1, 0, BYTES, data, NO_EVENTS));
        }
        clSetUserEventStatus(gate, CL_COMPLETE);
        CHECK(clWaitForEvents(1, &done));
        for (int at = 0; at < 4; at++)
            printf("%d ", last_of(queue, made[at])), clReleaseMemObject(made[at]);
        clReleaseEvent(gate), clReleaseEvent(done);
    }
    handle whole = clCreateBuffer(context, 0, BYTES, NULL, NULL);
    handle part = clCreateSubBuffer(whole, 0, 0x1220, (size_t[]){0, BYTES}, NULL);
    data[ITEMS - 1] = 5;
    CHECK(clEnqueueWriteBuffer(queue, part, 1, 0, BYTES, data, NO_EVENTS));
    clReleaseMemObject(whole);
    churn(kernel, 3);
    printf("part %d, ", last_of(queue, part));
    clReleaseMemObject(part);
    _Atomic int ended = 0;
    whole = clCreateBuffer(context, 0, BYTES, NULL, NULL);
    clSetMemObjectDestructorCallback(whole, on_end, &ended);
    clReleaseMemObject(whole);
    for (int waited = 0; !ended && waited < 5000; waited++)
        host_work(1);
    printf("ended %d\n", ended);
    for (int round = 0; round < 6; round++) {
        data[ITEMS - 1] = round;
        handle buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, data, NULL);
        data[ITEMS - 1] = -1;
        add(queue, kernel, buffer, 10, NULL);
        printf("%d ", last_of(queue, buffer));
        clReleaseMemObject(buffer);
        host_work(20);
    }
    clReleaseKernel(kernel);
}

/* The launch is still to come in the only queue, and a later queue uses the next buffers. */
static void one_queue(void) {
    static int data[ITEMS] = {[ITEMS - 1] = 3};
    handle kernel = adder(), gate = clCreateUserEvent(context, NULL), made[4];
    churn(kernel, 8);
    handle late = clCreateBuffer(context, 0, BYTES, NULL, NULL);
    add(queue, kernel, late, 100, gate);
    clReleaseMemObject(late);
    handle other = clCreateCommandQueue(context, device, 0, NULL);
    for (int at = 0; at < 4; at++) {
        made[at] = clCreateBuffer(context, 0, BYTES, NULL, NULL);
        CHECK(clEnqueueWriteBuffer(other, made[at], 1, 0, BYTES, data, NO_EVENTS));
    }
    clSetUserEventStatus(gate, CL_COMPLETE);
    for (int at = 0; at < 4; at++)
        printf("%d ", last_of(queue, made[at])), clReleaseMemObject(made[at]);
    clReleaseEvent(gate), clReleaseCommandQueue(other), clReleaseKernel(kernel);
}

static void teardown(void) {
    handle made[8];
    for (int at = 0; at < 8; at++)
        made[at] = clCreateBuffer(context, 0, BYTES, NULL, NULL);
    for (int at = 0; at < 8; at++)
        clReleaseMemObject(made[at]);
    clFinish(queue), host_work(20);
    clReleaseMemObject(clCreateBuffer(context, 0, BYTES, NULL, NULL));
}

static handle lasting[4];

static void release_all(void) {
    for (int at = 0; at < 4; at++)
        clReleaseMemObject(lasting[at]);
    clReleaseCommandQueue(queue), clReleaseContext(context);
}

/* As the destructors of global objects, which run after the driver's. */
__attribute__((constructor)) static void before_the_driver(void) {
    if (getenv("SPY_SHUT_DOWN"))
        atexit(release_all);
}

static void globals(void) {
    size_t size = 4 << 20;
    handle kernel = adder(), data = calloc(1, size);
    churn(kernel, 4);
    for (int at = 0; at < 4; at++)
        lasting[at] = clCreateBuffer(context, 0, at ? BYTES : size, NULL, NULL);
    for (int round = 0; round < 36; round++)
        CHECK(clEnqueueWriteBuffer(queue, lasting[0], 1, 0, size, data, NO_EVENTS));
    if (!fork()) /* while the threads that copy are at work */
        _exit(clReleaseMemObject(lasting[1]));
    int status;
    wait(&status);
    exit(status != 0);
}

/* The first life's buffer is gone when the second is cloned, with its number set or not. */
static void clones(void) {
    handle program = made_of(adding);
    size_t items = ITEMS;
    write_header("step.h", "#define STEP 0\n");
    CHECK(clBuildProgram(program, 0, NULL, "-I .", NULL, NULL));
    for (int round = 0; round < 4; round++) {
        handle kernel = clCreateKernel(program, "add", NULL), buffer = zeros();
        if (round % 2)
            SET(kernel, 1, round);
        handle clone = clCloneKernel(kernel, NULL);
        printf("%d ", clEnqueueNDRangeKernel(queue, clone, 1, NULL, &items, NULL, NO_EVENTS));
        SET(clone, 0, buffer);
        printf("%d ", clEnqueueNDRangeKernel(queue, clone, 1, NULL, &items, NULL, NO_EVENTS));
        add(queue, kernel, buffer, 10, NULL);
        printf("%d, ", last_of(queue, buffer));
        clReleaseKernel(kernel), clReleaseKernel(clone), clReleaseMemObject(buffer);
    }
    clReleaseProgram(program);
}

static void idle(void) {
    handle kernel = adder(), other = clCreateBuffer(context, 0, 100, NULL, NULL);
    churn(kernel, 3); /* the last is kept */
    clFinish(queue), host_work(2100);
    clReleaseMemObject(other);
    churn(kernel, 1);
    clReleaseKernel(kernel);
}

static void make_anew(handle event, cl_int status, void *count) {
    static char data[4 << 20];
    clReleaseMemObject(clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, NULL));
    ++*(_Atomic int *)count;
}

/* The driver's thread calls back, so it cannot serve a call that blocks there. */
static void callbacks(void) {
    handle kernel = adder(), buffer = zeros();
    _Atomic int count = 0;
    for (int round = 0; round < 8; round++) {
        handle gate = clCreateUserEvent(context, NULL), done;
        add(queue, kernel, buffer, 1, gate);
        CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &done));
        CHECK(clSetEventCallback(done, CL_COMPLETE, make_anew, &count));
        clSetUserEventStatus(gate, CL_COMPLETE), clFlush(queue);
        for (int waited = 0; count == round; host_work(1))
            if (++waited == 20000)
                _Exit(1);
        clReleaseEvent(gate), clReleaseEvent(done);
    }
    printf("%d\n", last_of(queue, buffer));
    clReleaseKernel(kernel), clReleaseMemObject(buffer);
}

static void shortage(void) {
    handle kernel = adder(), made[3];
    churn(kernel, 6);
    for (int at = 0; at < 3; at++)
        CHECK(!(made[at] = clCreateBuffer(context, 0, 100 + at, NULL, NULL)));
    for (int at = 0; at < 3; at++)
        clReleaseMemObject(made[at]);
    clReleaseKernel(kernel);
}

#define LARGE ((atoi(getenv("MEGABYTES")) << 20) + 12)
static handle large;
static _Atomic int goes_on = 1;

static void *refill(void *unused) {
    for (int value = 0; goes_on; value++, host_work(1)) {
        handle event;
        CHECK(clEnqueueFillBuffer(queue, large, &value, 4, 0, LARGE, 0, NULL, &event));
        clWaitForEvents(1, &event), clReleaseEvent(event);
    }
    return NULL;
}

static void transfers(void) {
    int *from = malloc(LARGE), *to = malloc(LARGE), wrong = 0, torn = 0, count = LARGE / 4;
    cl_ulong flags, start, end, before = 0;
    clReleaseCommandQueue(queue);
    queue = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
    for (int at = 0; at < count; at++)
        from[at] = at;
    large = clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, LARGE, from, NULL);
    GET(clGetMemObjectInfo, flags, large, CL_MEM_FLAGS);
    for (int moved = 0; moved < 128 << 20; moved += LARGE) /* none of these is staged */
        CHECK(clEnqueueReadBuffer(queue, large, 1, 0, LARGE, to, NO_EVENTS));
    for (int round = 0; round < 10; round++) {
        handle events[2], owner;
        cl_uint type;
        /* The write must wait for the read that fills its memory. It shifts the data by one. */
        CHECK(clEnqueueReadBuffer(queue, large, 0, 0, LARGE, from, NO_EVENTS));
        CHECK(clEnqueueWriteBuffer(queue, large, 1, 4, LARGE - 4, from, 0, NULL, &events[0]));
        CHECK(clEnqueueReadBuffer(queue, large, 1, 4, LARGE - 4, to, 1, events, &events[1]));
        for (int at = round; at < count - 1; at++)
            wrong += to[at] != at - round;
        for (int at = 0; at < 2; at++) {
            GET(clGetEventInfo, type, events[at], CL_EVENT_COMMAND_TYPE);
            GET(clGetEventInfo, owner, events[at], CL_EVENT_COMMAND_QUEUE);
            CHECK(GET(clGetEventProfilingInfo, start, events[at], CL_PROFILING_COMMAND_START));
            CHECK(GET(clGetEventProfilingInfo, end, events[at], CL_PROFILING_COMMAND_END));
            printf("%x %d %d ", type, owner == queue, before <= start && start < end);
            fprintf(stderr, "took %.0f us\n", (end - start) * 1e-3);
            before = end;
            clReleaseEvent(events[at]);
        }
    }
    pthread_t filler;
    CHECK(clEnqueueFillBuffer(queue, large, &torn, 4, 0, LARGE, NO_EVENTS));
    pthread_create(&filler, NULL, refill, NULL);
    for (int round = 0; round < 4; round++) {
        CHECK(clEnqueueReadBuffer(queue, large, 1, 0, LARGE, to, NO_EVENTS));
        torn += to[0] != to[count - 1];
    }
    goes_on = 0;
    pthread_join(filler, NULL);
    printf("\nflags %d, wrong %d, torn %d, past the end %d %d\n", (int)flags, wrong, torn,
           clEnqueueReadBuffer(queue, large, 1, 4, LARGE, to, NO_EVENTS),
           clEnqueueWriteBuffer(queue, large, 1, 4, LARGE, to, NO_EVENTS));
    clReleaseMemObject(large);
}

/* Each read waits for a fill in another queue, of the half that is not written. */
static void *move_alone(void *wrong) {
    int count = (9 << 20) / 4 + 3, *data = malloc(8 * count);
    handle own = clCreateCommandQueue(context, device, 0, NULL), filled;
    handle buffer = clCreateBuffer(context, 0, 8 * count, NULL, NULL);
    for (int round = 0; round < 8; round++) {
        for (int at = 0; at < count; at++)
            data[at] = at + round;
        CHECK(clEnqueueWriteBuffer(own, buffer, 1, 0, 4 * count, data, NO_EVENTS));
        CHECK(clFinish(own));
        memset(data, 255, 8 * count);
        CHECK(clEnqueueFillBuffer(queue, buffer, &round, 4, 4 * count, 4 * count, 0, NULL,
                                  &filled));
        CHECK(clFlush(queue));
        CHECK(clEnqueueReadBuffer(own, buffer, 1, 0, 8 * count, data, 1, &filled, NULL));
        for (int at = 0; at < 2 * count; at++)
            *(int *)wrong += data[at] != (at < count ? at : 0) + round;
        clReleaseEvent(filled);
    }
    clReleaseMemObject(buffer), clReleaseCommandQueue(own);
    return NULL;
}

static void movers(void) {
    pthread_t other;
    int wrong[2] = {0};
    pthread_create(&other, NULL, move_alone, &wrong[0]);
    move_alone(&wrong[1]);
    pthread_join(other, NULL);
    printf("%d %d\n", wrong[0], wrong[1]);
}

static void *work_alone(void *sum) {
    static int ones[ITEMS] = {[ITEMS - 1] = 1};
    handle own = clCreateCommandQueue(context, device, 0, NULL);
    for (int round = 0; round < 20; round++) {
        handle program = made_of(adding);
        CHECK(clBuildProgram(program, 0, NULL, "-I .", NULL, NULL));
        for (int turn = 0; turn < 10; turn++) {
            handle kernel = clCreateKernel(program, "add", NULL);
            handle buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, ones, NULL);
            add(own, kernel, buffer, turn, NULL);
            *(int *)sum += turn % 2 ? last_of(own, buffer) : 0;
            clReleaseKernel(kernel), clReleaseMemObject(buffer);
        }
        clReleaseProgram(program);
    }
    return clFinish(own), own;
}

static void threads(void) {
    pthread_t all[3];
    handle queues[3];
    int sums[3] = {0};
    for (int at = 0; at < 2; at++)
        clReleaseKernel(adder());
    for (int at = 0; at < 3; at++)
        pthread_create(&all[at], NULL, work_alone, &sums[at]);
    for (int at = 0; at < 3; at++)
        pthread_join(all[at], &queues[at]);
    for (int at = 0; at < 3; at++)
        printf("%d ", sums[at]), clReleaseCommandQueue(queues[at]);
}

int main(int argc, char **argv) {
    open_device(argc, argv);
#define SCENE(name) \
    if (!strcmp(argv[1], #name)) \
        name();
    SCENE(threads)
    SCENE(builds)
    SCENE(contexts)
    SCENE(kernels)
    SCENE(buffers)
    SCENE(one_queue)
    SCENE(teardown)
    SCENE(globals)
    SCENE(clones)
    SCENE(movers)
    SCENE(idle)
    SCENE(callbacks)
    SCENE(shortage)
    SCENE(transfers)
    clFinish(queue);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}
