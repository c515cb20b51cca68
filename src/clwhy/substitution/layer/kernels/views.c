#include "views.h"

#include "below.h"
#include "images.h"
#include "table.h"

struct view {
    struct view *next;
    const struct view_shape *shape;
    handle image;
};

struct buffer {
    struct view *_Atomic views;
};

static struct table buffers;
static struct driver next;

handle view_of(const struct load *load, const struct view_shape *shape, handle buffer) {
    struct buffer *known = table_get(&buffers, buffer);
    struct view *view = known ? known->views : NULL;
    size_t bytes;
    while (view && view->shape != shape)
        view = view->next;
    if (view)
        return view->image;
    if (!known || GET(bytes, clGetMemObjectInfo, buffer, CL_MEM_SIZE) ||
        bytes / shape->pixel_bytes > load->most_pixels || !(view = malloc(sizeof *view)))
        return NULL;
    struct image_description described = {.type = CL_MEM_OBJECT_IMAGE1D_BUFFER,
                                          .width = bytes / shape->pixel_bytes, .buffer = buffer};
    view->shape = shape;
    view->image =
        below.clCreateImage(load->context, CL_MEM_READ_ONLY, shape->format, &described, NULL, NULL);
    LOCK();
    view->next = known->views;
    known->views = view;
    UNLOCK();
    return view->image;
}

static void let_go(handle event, cl_int status, void *view) {
    (void)event, (void)status;
    below.clReleaseMemObject(view);
}

/* PoCL 3 frees a view that a launch still needs. */
void view_keep_until(handle view, handle event) {
    below.clRetainMemObject(view);
    if (below.clSetEventCallback(event, CL_COMPLETE, let_go, view))
        below.clReleaseMemObject(view);
}

static handle adopted(handle made) {
    struct buffer *buffer = made ? calloc(1, sizeof *buffer) : NULL;
    if (buffer && !table_add(&buffers, made, buffer))
        free(buffer);
    return made;
}

static handle create(handle context, cl_ulong flags, size_t size, void *host, cl_int *status) {
    return adopted(next.clCreateBuffer(context, flags, size, host, status));
}

static handle create_with_properties(handle context, const cl_ulong *properties, cl_ulong flags,
                                     size_t size, void *host, cl_int *status) {
    return adopted(
        next.clCreateBufferWithProperties(context, properties, flags, size, host, status));
}

static cl_int retain(handle memory) {
    table_retain(&buffers, memory);
    return next.clRetainMemObject(memory);
}

static cl_int release(handle memory) {
    struct buffer *buffer = table_release(&buffers, memory);
    for (struct view *view; buffer && (view = buffer->views); free(view)) {
        buffer->views = view->next;
        if (view->image)
            below.clReleaseMemObject(view->image);
    }
    free(buffer);
    return next.clReleaseMemObject(memory);
}

/* A sub-buffer gets no view: drivers differ on where that would start. */
void views_start(struct driver *table) {
    next = *table;
    table->clCreateBuffer = create;
    table->clCreateBufferWithProperties = create_with_properties;
    table->clRetainMemObject = retain;
    table->clReleaseMemObject = release;
}
