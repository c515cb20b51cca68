#include "copies.h"

#include "below.h"
#include "images.h"
#include "now.h"
#include "platform.h"

static const size_t origin[3];

struct shape {
    struct image_description image; /* its type may be that of a buffer */
    cl_uint format[2];
    size_t region[3], bytes;
};

static bool has_ended(handle queue, handle event, uint64_t limit_ns) {
    uint64_t start_ns = now_ns(), waited_ns;
    cl_int status = -1;
    below.clFlush(queue);
    while (!GET(status, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS) &&
           status > CL_COMPLETE && (waited_ns = now_ns() - start_ns) < limit_ns)
        rest(waited_ns / 16 + 1000);
    return status == CL_COMPLETE;
}

bool await(handle queue, handle event, uint64_t limit_ns) {
    bool is_done = event && has_ended(queue, event, limit_ns);
    if (event)
        below.clReleaseEvent(event);
    return is_done;
}

static struct shape shape_of(handle memory) {
    struct shape shape = {0};
    struct image_description *image = &shape.image;
    GET(image->type, clGetMemObjectInfo, memory, CL_MEM_TYPE);
    if (image->type == CL_MEM_OBJECT_BUFFER) {
        GET(shape.bytes, clGetMemObjectInfo, memory, CL_MEM_SIZE);
        return shape;
    }
    GET(shape.format, clGetImageInfo, memory, CL_IMAGE_FORMAT);
    GET(shape.bytes, clGetImageInfo, memory, CL_IMAGE_ELEMENT_SIZE);
    GET(image->width, clGetImageInfo, memory, CL_IMAGE_WIDTH);
    GET(image->height, clGetImageInfo, memory, CL_IMAGE_HEIGHT);
    GET(image->depth, clGetImageInfo, memory, CL_IMAGE_DEPTH);
    GET(image->layers, clGetImageInfo, memory, CL_IMAGE_ARRAY_SIZE);
    size_t sides[] = {image->width, image->height, image->depth, image->layers}, count = 0;
    for (size_t at = 0; at < COUNT(sides) && count < 3; at++)
        if (sides[at])
            shape.bytes *= shape.region[count++] = sides[at];
    while (count < 3)
        shape.region[count++] = 1;
    return shape;
}

static bool copy_into(handle queue, handle from, handle to) {
    struct shape shape = shape_of(from);
    handle done = NULL;
    if (shape.image.type == CL_MEM_OBJECT_BUFFER)
        below.clEnqueueCopyBuffer(queue, from, to, 0, 0, shape.bytes, 0, NULL, &done);
    else
        below.clEnqueueCopyImage(queue, from, to, origin, origin, shape.region, 0, NULL, &done);
    return await(queue, done, LONGEST_WAIT_NS);
}

handle copy_of(handle context, handle queue, handle memory) {
    struct shape shape = shape_of(memory);
    handle copy =
        shape.image.type == CL_MEM_OBJECT_BUFFER
            ? above.clCreateBuffer(context, CL_MEM_READ_WRITE, shape.bytes, NULL, NULL)
            : above.clCreateImage(context, CL_MEM_READ_WRITE, shape.format, &shape.image, NULL,
                                  NULL);
    if (!copy || copy_into(queue, memory, copy))
        return copy;
    above.clReleaseMemObject(copy);
    return NULL;
}

char *contents_of(handle queue, handle memory, size_t *bytes) {
    struct shape shape = shape_of(memory);
    char *data = malloc(*bytes = shape.bytes);
    handle done = NULL;
    if (data && shape.image.type == CL_MEM_OBJECT_BUFFER)
        below.clEnqueueReadBuffer(queue, memory, false, 0, shape.bytes, data, 0, NULL, &done);
    else if (data)
        below.clEnqueueReadImage(queue, memory, false, origin, shape.region, 0, 0, data, 0, NULL,
                                 &done);
    if (!done)
        free(data);
    return await(queue, done, LONGEST_WAIT_NS) ? data : NULL; /* a late read still needs it */
}
