#include "fetched.h"

struct fetched fetched;
static struct driver next;

static void *noted(const char *name, void *function) {
    if (function && strstr(name, "clSetKernel"))
        fetched.arguments = true;
    if (function && (strstr(name, "Queue") || strstr(name, "CommandBuffer")))
        fetched.queues = true; /* a command buffer is one, in that it holds commands */
    if (function && strstr(name, "clEnqueue"))
        fetched.commands = true;
    return function;
}

static void *get_function(const char *name) {
    return noted(name, next.clGetExtensionFunctionAddress(name));
}

static void *get_platform_function(handle platform, const char *name) {
    return noted(name, next.clGetExtensionFunctionAddressForPlatform(platform, name));
}

void fetched_start(struct driver *table) {
    if (next.clFinish)
        return;
    next = *table;
    table->clGetExtensionFunctionAddress = get_function;
    table->clGetExtensionFunctionAddressForPlatform = get_platform_function;
}
