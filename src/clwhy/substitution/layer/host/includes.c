/* Reads each header from every folder in which a driver may look, whatever #if says. */
#include "includes.h"

#include "digest.h"
#include "platform.h"

#define MOST_FOLDERS 32
#define MOST_PATHS 2048
#define DEEPEST 16
#define BLANKS " \t\r\n"

struct text {
    const char *start;
    int length;
};

struct search {
    struct text folders[MOST_FOLDERS];
    size_t folder_count, path_count;
    uint64_t digest, paths[MOST_PATHS];
};

static bool scan(struct search *search, const char *source, struct text own_folder, int depth);

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

static bool follow(struct search *search, struct text folder, struct text name, int depth) {
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%.*s%s%.*s", folder.length, folder.start,
                          folder.length ? "/" : "", name.length, name.start);
    uint64_t key = digest_of_text(0, path);
    for (size_t at = 0; at < search->path_count; at++)
        if (search->paths[at] == key)
            return true;
    if ((size_t)length >= sizeof path || search->path_count == MOST_PATHS || depth == DEEPEST)
        return false;
    search->paths[search->path_count++] = key;
    size_t size;
    char *header = read_file(path, &size), *slash = strrchr(path, '/');
    search->digest = header ? digest_of(search->digest, header, size) : mix(search->digest, key);
    struct text own_folder = {path, slash ? slash - path : 0};
    bool is_known = !header || scan(search, header, own_folder, depth + 1);
    free(header);
    return is_known;
}

static bool varies(const char *text) {
    return strstr(text, "__DATE__") || strstr(text, "__TIME") || strstr(text, "__has_include");
}

static bool scan(struct search *search, const char *source, struct text own_folder, int depth) {
    for (const char *at = source; (at = strstr(at, "include"));) {
        const char *before = at;
        while (before > source && strchr(BLANKS "\\", before[-1]))
            before--;
        at += strlen("include");
        at += strspn(at, " \t");
        if (*at != '"' && *at != '<') {
            if (before > source && before[-1] == '#')
                return false; /* a macro names the file */
            continue;
        }
        struct text name = {at + 1, strcspn(at + 1, "\">\n")};
        bool is_known = follow(search, own_folder, name, depth);
        for (size_t folder = 0; folder < search->folder_count; folder++)
            is_known = is_known && follow(search, search->folders[folder], name, depth);
        if (!is_known)
            return false;
    }
    return !varies(source);
}

static bool find_folders(struct search *search, const char *at) {
    for (; *(at += strspn(at, BLANKS)); at += strcspn(at, BLANKS)) {
        if (starts_with(at, "-i") || starts_with(at, "--") || starts_with(at, "-X") || *at == '@')
            return false; /* other ways to a file */
        if (!starts_with(at, "-I"))
            continue;
        at += 2 + strspn(at + 2, BLANKS);
        struct text folder = {at, strcspn(at, BLANKS)};
        if (folder.length > 1 && *at == '"' && at[folder.length - 1] == '"')
            folder = (struct text){at + 1, folder.length - 2};
        else if (folder.length && (strchr("\"'", *at) || at[folder.length - 1] == '\\'))
            return false; /* drivers read a path with spaces in several ways */
        if (search->folder_count == MOST_FOLDERS)
            return false;
        search->folders[search->folder_count++] = folder;
    }
    return true;
}

uint64_t digest_of_build(const char *source, const char *options) {
    struct search *search = calloc(1, sizeof *search);
    if (!search)
        return 0;
    struct text working = search->folders[search->folder_count++] = (struct text){"", 0};
    search->digest = digest_of_text(digest_of_text(0, source), options);
    bool is_known =
        !varies(options) && find_folders(search, options) && scan(search, source, working, 0);
    uint64_t digest = is_known ? search->digest : 0;
    free(search);
    return digest;
}
