/* Finds the line of Python that made a call, if the process is a Python interpreter.
 *
 * That takes the interpreter's lock. A caller that has let go of it may hold a mutex for which the
 * lock's new owner waits. So among threads a helper takes it, and the caller can stop waiting.
 */
#include "python.h"

#include "now.h"
#include "state.h"

#include <dlfcn.h>
#include <signal.h>
#include <time.h>

#define TIMEOUT_NS (50 * MILLISECOND) /* ten of the interpreter's turns */
#define FREE_MISSES 10                 /* and one for each five seconds of the run */

#define PYTHON_FUNCTIONS(X) \
    X(int, Py_IsInitialized, (void)) \
    X(void *, PyGILState_GetThisThreadState, (void)) \
    X(int, PyGILState_Check, (void)) \
    X(int, PyGILState_Ensure, (void)) \
    X(void, PyGILState_Release, (int)) \
    X(void, PyErr_Fetch, (void **, void **, void **)) \
    X(void, PyErr_Restore, (void *, void *, void *)) \
    X(void *, PyInterpreterState_Main, (void)) \
    X(void *, PyInterpreterState_ThreadHead, (void *)) \
    X(void *, PyThreadState_Next, (void *)) \
    X(void *, PyThreadState_GetFrame, (void *)) \
    X(void *, PyFrame_GetBack, (void *)) \
    X(void *, PyFrame_GetCode, (void *)) \
    X(int, PyFrame_GetLineNumber, (void *)) \
    X(void *, PyObject_GetAttrString, (void *, const char *)) \
    X(const char *, PyUnicode_AsUTF8, (void *)) \
    X(void, Py_DecRef, (void *))

#define AS_POINTER(result, name, parameters) static result(*name) parameters;
PYTHON_FUNCTIONS(AS_POINTER)
static int (*PyGC_Disable)(void), (*PyGC_Enable)(void); /* from Python 3.10 on */
static bool is_python;

struct question {
    void *state; /* of the thread that asks */
    char *file, *function;
    size_t size;
    int *line;
    bool found;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct question *asked[16];
    bool is_running;
    unsigned misses;
    uint64_t began_ns;
} helper = {.lock = PTHREAD_MUTEX_INITIALIZER};

void find_python(void) {
    bool found = true;
#define FIND(result, name, parameters) found = found && (name = dlsym(RTLD_DEFAULT, #name));
    PYTHON_FUNCTIONS(FIND)
    PyGC_Disable = dlsym(RTLD_DEFAULT, "PyGC_Disable");
    PyGC_Enable = dlsym(RTLD_DEFAULT, "PyGC_Enable");
    is_python = found;
}

static bool runs_python(void) {
    return is_python && Py_IsInitialized() && PyGILState_GetThisThreadState();
}

/* The interpreter reads the clock then, and that is no stopwatch. */
bool python_waits_for_its_lock(void) { return runs_python() && !PyGILState_Check(); }

static void copy_attribute(void *frame, const char *name, char *text, size_t size) {
    void *code = PyFrame_GetCode(frame), *value = PyObject_GetAttrString(code, name);
    const char *found = value ? PyUnicode_AsUTF8(value) : NULL;
    snprintf(text, size, "%s", found ? found : "");
    Py_DecRef(value);
    Py_DecRef(code);
}

static bool is_binding(const char *file) {
    bool generated = file[0] == '<' && strcmp(file, "<string>") && strcmp(file, "<stdin>");
    return generated || strstr(file, "/pyopencl/") || strstr(file, "/pytools/");
}

/* A library funnels all its calls through a few lines, which its user cannot change. Without
 * ".py", it is generated code, or the starter of an installed command. */
static bool is_the_users(const char *file) {
    bool installed = strstr(file, "/site-packages/") || strstr(file, "/lib/python3") ||
                     strstr(file, "/lib64/python3");
    return !installed && !is_binding(file) && strstr(file, ".py");
}

static bool is_outside_bindings(const char *file) { return !is_binding(file); }

/* The innermost whose file is wanted, as a new reference; or NULL. */
static void *find_frame(void *state, bool (*is_wanted)(const char *), char *file, size_t size) {
    void *frame = PyThreadState_GetFrame(state);
    while (frame) {
        copy_attribute(frame, "co_filename", file, size);
        if (is_wanted(file))
            break;
        void *caller = PyFrame_GetBack(frame);
        Py_DecRef(frame);
        frame = caller;
    }
    return frame;
}

/* With the interpreter's lock. A collection would run the program's code, and could pass it on. */
static void answer(struct question *question) {
    void *type, *error, *traceback, *state = question->state;
    int collects = PyGC_Disable ? PyGC_Disable() : 0;
    PyErr_Fetch(&type, &error, &traceback);
    void *frame = find_frame(state, is_the_users, question->file, question->size);
    if (!frame)
        frame = find_frame(state, is_outside_bindings, question->file, question->size);
    if (frame) {
        copy_attribute(frame, "co_name", question->function, question->size);
        *question->line = PyFrame_GetLineNumber(frame);
        Py_DecRef(frame);
    }
    question->found = frame != NULL;
    PyErr_Restore(type, error, traceback);
    if (collects)
        PyGC_Enable();
}

static struct question **place_of(const struct question *question) {
    for (size_t at = 0; at < COUNT(helper.asked); at++)
        if (helper.asked[at] == question)
            return &helper.asked[at];
    return NULL;
}

static bool is_asked(void) {
    for (size_t at = 0; at < COUNT(helper.asked); at++)
        if (helper.asked[at])
            return true;
    return false;
}

static void *help(void *nothing) {
    for (;;) {
        pthread_mutex_lock(&helper.lock);
        while (!is_asked())
            pthread_cond_wait(&helper.changed, &helper.lock);
        pthread_mutex_unlock(&helper.lock);
        if (!Py_IsInitialized())
            return nothing;
        int lock = PyGILState_Ensure();
        pthread_mutex_lock(&helper.lock);
        for (size_t at = 0; at < COUNT(helper.asked); helper.asked[at++] = NULL)
            if (helper.asked[at])
                answer(helper.asked[at]);
        pthread_cond_broadcast(&helper.changed);
        pthread_mutex_unlock(&helper.lock);
        PyGILState_Release(lock);
    }
}

/* It takes none of the program's signals. */
static void start_helper(void) {
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&helper.changed, &monotonic);
    sigset_t all, usual;
    pthread_t started;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    helper.is_running = pthread_create(&started, NULL, help, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    helper.began_ns = now_ns();
}

void python_restart(void) {
    memset(&helper, 0, sizeof helper);
    pthread_mutex_init(&helper.lock, NULL);
}

static void ask_helper(struct question *question) {
    pthread_mutex_lock(&helper.lock);
    if (!helper.is_running)
        start_helper();
    uint64_t until_ns = now_ns() + TIMEOUT_NS;
    struct timespec until = {until_ns / 1000000000, until_ns % 1000000000};
    struct question **place = place_of(NULL);
    if (place && helper.is_running &&
        helper.misses < FREE_MISSES + (until_ns - helper.began_ns) / (100 * TIMEOUT_NS)) {
        *place = question;
        pthread_cond_broadcast(&helper.changed);
        while (*place == question && !pthread_cond_timedwait(&helper.changed, &helper.lock, &until))
            continue;
        if (*place == question) {
            *place = NULL;
            helper.misses++;
        }
    }
    pthread_mutex_unlock(&helper.lock);
}

static bool has_had_company(void *state) {
    static _Atomic bool seen;
    if (PyInterpreterState_ThreadHead(PyInterpreterState_Main()) != state ||
        PyThreadState_Next(state))
        seen = true;
    return seen;
}

bool python_line(char *file, char *function, size_t size, int *line) {
    if (!runs_python())
        return false;
    struct question question = {PyGILState_GetThisThreadState(), file, function, size, line, false};
    if (has_had_company(question.state) && !PyGILState_Check()) {
        ask_helper(&question);
    } else {
        int lock = PyGILState_Ensure();
        answer(&question);
        PyGILState_Release(lock);
    }
    return question.found;
}
