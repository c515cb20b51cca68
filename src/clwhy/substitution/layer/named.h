/* For hooks that are alike for many functions. */
#pragma once
#include "state.h"

/* X(name, the types of the parameters between the queue and the events) */
#define COMMANDS(X) \
    X(clEnqueueReadBuffer, handle, cl_uint, size_t, size_t, void *) \
    X(clEnqueueWriteBuffer, handle, cl_uint, size_t, size_t, void *) \
    X(clEnqueueCopyBuffer, handle, handle, size_t, size_t, size_t) \
    X(clEnqueueReadImage, handle, cl_uint, sizes, sizes, size_t, size_t, void *) \
    X(clEnqueueWriteImage, handle, cl_uint, sizes, sizes, size_t, size_t, void *) \
    X(clEnqueueCopyImage, handle, handle, sizes, sizes, sizes) \
    X(clEnqueueCopyImageToBuffer, handle, handle, sizes, sizes, size_t) \
    X(clEnqueueCopyBufferToImage, handle, handle, size_t, sizes, sizes) \
    X(clEnqueueUnmapMemObject, handle, void *) \
    X(clEnqueueNDRangeKernel, handle, cl_uint, sizes, sizes, sizes) \
    X(clEnqueueTask, handle) \
    X(clEnqueueNativeKernel, void *, void *, size_t, cl_uint, const handle *, const void **) \
    X(clEnqueueAcquireGLObjects, cl_uint, const handle *) \
    X(clEnqueueReleaseGLObjects, cl_uint, const handle *) \
    X(clEnqueueAcquireEGLObjectsKHR, cl_uint, const handle *) \
    X(clEnqueueReleaseEGLObjectsKHR, cl_uint, const handle *) \
    X(clEnqueueReadBufferRect, handle, cl_uint, sizes, sizes, sizes, PITCHES, void *) \
    X(clEnqueueWriteBufferRect, handle, cl_uint, sizes, sizes, sizes, PITCHES, void *) \
    X(clEnqueueCopyBufferRect, handle, handle, sizes, sizes, sizes, PITCHES) \
    X(clEnqueueFillBuffer, handle, const void *, size_t, size_t, size_t) \
    X(clEnqueueFillImage, handle, const void *, sizes, sizes) \
    X(clEnqueueMigrateMemObjects, cl_uint, const handle *, cl_ulong) \
    X(clEnqueueSVMFree, cl_uint, void **, void *, void *) \
    X(clEnqueueSVMMemcpy, cl_uint, void *, const void *, size_t) \
    X(clEnqueueSVMMemFill, void *, const void *, size_t, size_t) \
    X(clEnqueueSVMMap, cl_uint, cl_ulong, void *, size_t) \
    X(clEnqueueSVMUnmap, void *) \
    X(clEnqueueSVMMigrateMem, cl_uint, const void **, sizes, cl_ulong)
#define PITCHES size_t, size_t, size_t, size_t

/* Gives each of up to ten types a name, and calls F with both. */
#define NAMED(F, ...) \
    PICK(__VA_ARGS__, N10, N9, N8, N7, N6, N5, N4, N3, N2, N1, )(F, __VA_ARGS__)
#define PICK(a, b, c, d, e, f, g, h, i, j, chosen, ...) chosen
#define N1(F, type) F(type, a)
#define N2(F, type, ...) F(type, b), N1(F, __VA_ARGS__)
#define N3(F, type, ...) F(type, c), N2(F, __VA_ARGS__)
#define N4(F, type, ...) F(type, d), N3(F, __VA_ARGS__)
#define N5(F, type, ...) F(type, e), N4(F, __VA_ARGS__)
#define N6(F, type, ...) F(type, f), N5(F, __VA_ARGS__)
#define N7(F, type, ...) F(type, g), N6(F, __VA_ARGS__)
#define N8(F, type, ...) F(type, h), N7(F, __VA_ARGS__)
#define N9(F, type, ...) F(type, i), N8(F, __VA_ARGS__)
#define N10(F, type, ...) F(type, j), N9(F, __VA_ARGS__)
#define PARAMETER(type, name) type name
#define ARGUMENT(type, name) name
