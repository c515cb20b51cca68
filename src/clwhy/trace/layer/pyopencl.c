/* On most drivers pyopencl keeps binaries, which would hide the source. PYOPENCL_NO_CACHE would
 * also turn off its caches of generated code, and make each new kernel several times as costly. */
#include "pyopencl.h"

#include <dlfcn.h>

#define PYTHON_FUNCTIONS(X) \
    X(int, Py_IsInitialized, (void)) \
    X(void *, PyGILState_GetThisThreadState, (void)) \
    X(int, PyGILState_Check, (void)) \
    X(int, PyGILState_Ensure, (void)) \
    X(void, PyGILState_Release, (int)) \
    X(void, PyErr_Fetch, (void **, void **, void **)) \
    X(void, PyErr_Restore, (void *, void *, void *)) \
    X(void *, PyImport_GetModuleDict, (void)) \
    X(void *, PyDict_GetItemString, (void *, const char *)) \
    X(void *, PyObject_GetAttrString, (void *, const char *)) \
    X(int, PyObject_SetAttrString, (void *, const char *, void *)) \
    X(void *, PyBool_FromLong, (long)) \
    X(void, Py_DecRef, (void *))

/* Sets pyopencl.Context.cache_dir to False. pyopencl holds the interpreter's lock meanwhile. */
void make_pyopencl_build_from_source(void) {
#define FIND(result, name, parameters) \
    result(*name) parameters = dlsym(RTLD_DEFAULT, #name); \
    if (!name) { \
        dlerror(); \
        return; \
    }
    PYTHON_FUNCTIONS(FIND)
    if (!Py_IsInitialized() || !PyGILState_GetThisThreadState() || !PyGILState_Check())
        return;
    void *type, *error, *traceback;
    int lock = PyGILState_Ensure();
    PyErr_Fetch(&type, &error, &traceback);
    void *module = PyDict_GetItemString(PyImport_GetModuleDict(), "pyopencl");
    void *context = module ? PyObject_GetAttrString(module, "Context") : 0;
    void *no = PyBool_FromLong(0);
    if (context)
        PyObject_SetAttrString(context, "cache_dir", no);
    Py_DecRef(no);
    Py_DecRef(context);
    PyErr_Restore(type, error, traceback);
    PyGILState_Release(lock);
}
