/* Looks for the source of a kernel that came as a binary.
 *
 * A cache of binaries needs the source for its key, or in case it misses. So the source is likely
 * to be in the heap, or in a library. The reader searches the libraries, and proves what is found.
 * Until then a text may be anything of the user's, so it stays out of the log: see leftovers.py.
 */
#include "leftovers.h"

#include "digest.h"
#include "log.h"
#include "state.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define PIECE ((size_t)256 << 10)
#define REACH ((size_t)2 << 20) /* of a source, to either side of its kernel's name */
#define LARGEST_REGION ((uint64_t)4 << 30)
#define MOST_BYTES ((int64_t)256 << 20) /* for a kernel; eight times that for a process */
#define BLANK_IS_CHEAPER 16
#define MOST_TEXTS 8
#define MOST_PASSED_BYTES ((uint64_t)64 << 20) /* of all the processes */

struct search {
    const char *name;
    int64_t bytes;
    unsigned texts;
    int file;
    char piece[PIECE + 1024], around[2 * REACH + 1];
};

/* Another thread may unmap it meanwhile. */
static size_t copy(void *to, uintptr_t from, size_t size) {
    struct iovec local = {to, size}, remote = {(void *)from, size};
    ssize_t copied = process_vm_readv(getpid(), &local, 1, &remote, 1, 0);
    return copied < 0 ? 0 : copied;
}

static bool is_resident(uintptr_t start, size_t size) {
    unsigned char pages[PIECE / 4096] = {0}, any = 0;
    if (mincore((void *)start, size, pages))
        return false;
    for (size_t at = 0; at < sizeof pages; at++)
        any |= pages[at] & 1;
    return any;
}

static bool is_text(unsigned char byte) { return byte < ' ' ? isspace(byte) : byte < 0xF8; }

/* Since 3.12, a string of Python follows padding that may read as text. Its length tells. */
static size_t past_padding(const char *around, size_t first, size_t last) {
    enum { LENGTH_BEFORE = 24, MOST_PADDING = 16 };
    for (size_t at = first; at <= first + MOST_PADDING && at < last; at++)
        if (at >= LENGTH_BEFORE &&
            !memcmp(around + at - LENGTH_BEFORE, &(uint64_t){last - at}, sizeof(uint64_t)))
            return at;
    return first;
}

static int open_leftovers(void) {
    char *path = getenv("CLWHY_LEFTOVERS");
    uint64_t inode = path ? strtoull(path, &path, 10) : 0;
    struct stat status;
    char name[sizeof "/memfd:clwhy"] = "";
    if (!path || stat(path, &status) || status.st_ino != inode)
        return -1;
    if (readlink(path, name, sizeof name - 1) < 0 || strcmp(name, "/memfd:clwhy"))
        return -1;
    return open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
}

/* With its terminator. The signal for a file past the limit would kill the program. */
static void pass_on(int file, const char *text, size_t length) {
    static uint64_t passed[1024];
    uint64_t digest = digest_of(0, text, length), *known = &passed[digest % COUNT(passed)];
    struct rlimit largest;
    struct stat status;
    if (*known == digest || fstat(file, &status) || getrlimit(RLIMIT_FSIZE, &largest))
        return;
    uint64_t size = status.st_size + length + 1;
    if (size <= MOST_PASSED_BYTES && size <= largest.rlim_cur && write(file, text, length + 1) > 0)
        *known = digest;
}

/* Returns the address at which that text ends. */
static uintptr_t note_text_at(struct search *search, uintptr_t name, uintptr_t start,
                              uintptr_t end) {
    start = name - start > REACH ? name - REACH : start;
    size_t size = copy(search->around, start, end - start < 2 * REACH ? end - start : 2 * REACH);
    size_t first = name - start, last = first;
    search->bytes -= size;
    if (first >= size)
        return name;
    while (first && is_text(search->around[first - 1]))
        first--;
    while (last < size && is_text(search->around[last]))
        last++;
    search->around[last] = '\0';
    first = past_padding(search->around, first, last);
    const char *text = search->around + first;
    bool is_own_note = strstr(text, "\\u000a");
    if (strchr(text, '}') && strcasestr(text, "kernel") && !is_own_note) {
        pass_on(search->file, text, last - first);
        search->texts++;
    }
    return start + last;
}

static bool goes_on(const struct search *search) {
    return search->file >= 0 && search->bytes > 0 && search->texts < MOST_TEXTS;
}

static void search_region(struct search *search, uintptr_t start, uintptr_t end) {
    size_t length = strlen(search->name);
    uintptr_t noted = 0;
    for (uintptr_t at = start; at < end && goes_on(search); at += PIECE) {
        if (!is_resident(at, end - at < PIECE ? end - at : PIECE))
            continue;
        size_t most = sizeof search->piece - 1;
        size_t size = copy(search->piece, at, end - at < most ? end - at : most);
        char *stop = search->piece + size, *hit = search->piece;
        /* A CPU's runtime keeps megabytes of zeros for each core. */
        bool is_blank = size && !*hit && !memcmp(hit, hit + 1, size - 1);
        search->bytes -= is_blank ? size / BLANK_IS_CHEAPER : size;
        if (is_blank)
            continue;
        *stop = '\0';
        for (; hit < stop && (hit = memmem(hit + 1, stop - hit - 1, search->name, length));) {
            const char *after = hit + length + strspn(hit + length, " \t\r\n");
            uintptr_t address = at + (hit - search->piece);
            if (isspace((unsigned char)hit[-1]) && *after == '(' && address > noted &&
                goes_on(search))
                noted = note_text_at(search, address, start, end);
        }
    }
}

/* Under the lock of the captures. */
void note_leftovers(struct code *code) {
    static int64_t left = 8 * MOST_BYTES;
    static uint64_t noted_files;
    struct note note;
    if (code->searched || code->has_parts)
        return;
    code->searched = true;
    /* Shared, so that it is not searched itself. */
    struct search *search =
        mmap(NULL, sizeof *search, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    FILE *maps = fopen("/proc/self/maps", "re");
    if (search != MAP_FAILED && maps && note_begin(&note, "mapped")) {
        search->name = code->name;
        search->file = open_leftovers();
        left -= search->bytes = left < MOST_BYTES ? left : MOST_BYTES;
        uint64_t files = 0;
        fputs(",\"paths\":[", note.text);
        for (char line[PATH_MAX + 128], mode[5]; fgets(line, sizeof line, maps);) {
            uint64_t start, end, inode;
            char *path = strchr(line, '/');
            line[strcspn(line, "\n")] = '\0';
            if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %*s %*s %" SCNu64, &start, &end, mode,
                       &inode) != 4)
                continue;
            if (!inode && !strcmp(mode, "rw-p") && end - start <= LARGEST_REGION) {
                search_region(search, start, end);
            } else if (path && mode[2] == 'x') { /* code, and none of the user's data */
                fputs(files ? "," : "", note.text);
                note_quoted(&note, path);
                files = mix(files, inode);
            }
        }
        fputs("]", note.text);
        (files == noted_files ? note_drop : note_end)(&note);
        noted_files = files;
        left += search->bytes;
        if (search->file >= 0)
            close(search->file);
    }
    if (maps)
        fclose(maps);
    if (search != MAP_FAILED)
        munmap(search, sizeof *search);
}
