/* Ways in which a program reaches memory without the layer seeing it. */
#include "unseen.h"

#include "objects.h"
#include "state.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

bool changes_unseen(const struct object *object) {
    const struct memory *root = &object->memory.root->memory;
    return has_unseen_memory || root->is_shared || root->maps;
}

/* Whether an argument is an object that an extension made. Behind a loader, all the objects of a
 * driver begin alike. Elsewhere, any address that is in use may be one. */
bool is_foreign_object(handle value, handle kernel) {
    uint64_t address = (uintptr_t)value;
#ifdef __aarch64__
    address &= ~(0xFFull << 56); /* a tag */
#endif
    /* Counts lie below the program, and most floating-point numbers above all addresses. */
    if (address % sizeof(void *) || address >> 52 ||
        (address <= UINT32_MAX && address < getauxval(AT_PHDR)))
        return false;
    void *first;
    struct iovec to = {&first, sizeof first}, from = {(void *)(uintptr_t)address, sizeof first};
    if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) == sizeof first)
        return !has_loader || first == *(void **)kernel;
    if (errno == EFAULT)
        return false;
    uintptr_t page = address & -(uint64_t)getpagesize(); /* a sandbox forbids that call */
    return address > UINT32_MAX && msync((void *)page, 1, MS_ASYNC) == 0;
}

handle hook_clCreatePipe(handle context, cl_ulong flags, cl_uint packet_bytes, cl_uint packets,
                         const void *properties, cl_int *status_out) {
    has_unseen_memory = true;
    return driver.clCreatePipe(context, flags, packet_bytes, packets, properties, status_out);
}
