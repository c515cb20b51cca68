#include "plan.h"

#include "digest.h"
#include "platform.h"

#define HEADING "clwhy-plan 1 "

static char *read_own(const char *name, size_t *size) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", own_folder, name);
    return read_file(path, size);
}

/* A file's name starts with its digest. */
char *plan_file(const char *word, size_t *size) {
    char *data = word ? read_own(word, size) : NULL;
    if (data && digest_of(0, data, *size) == strtoull(word, NULL, 16))
        return data;
    free(data);
    return NULL;
}

const char *plan_word(const struct entry *entry, const char *key) {
    EACH_LINE(line, entry, key) return line->words[0];
    return NULL;
}

uint64_t plan_number(const char *word) { return word ? strtoull(word, NULL, 10) : 0; }

/* In place. A lone % is the empty word. */
static char *unescaped(char *word) {
    char *to = word;
    for (const char *at = word; *at; at++) {
        if (*at != '%') {
            *to++ = *at;
        } else if (at[1] && at[2]) {
            *to++ = (char)strtoul((char[]){at[1], at[2], 0}, NULL, 16);
            at += 2;
        }
    }
    *to = '\0';
    return word;
}

static bool split(char *text, struct line *line) {
    char *rest, *key = strtok_r(text, " ", &rest);
    size_t room = 2;
    for (const char *at = rest; key && at && *at; at++)
        room += *at == ' ';
    *line = (struct line){key, calloc(room, sizeof *line->words), 0};
    for (char *word; key && line->words && (word = strtok_r(NULL, " ", &rest));)
        line->words[line->count++] = unescaped(word);
    return key && line->words;
}

bool plan_read(bool (*take)(const struct entry *entry)) {
    static struct entry *entries; /* these stay, with all that they point to */
    static struct line *lines;
    static char *text;
    size_t size, room = 1, count = 0, used = 0;
    char *body, *rest;
    if (!(text = read_own("plan", &size)) || strncmp(text, HEADING, strlen(HEADING)))
        return false;
    uint64_t checksum = strtoull(text + strlen(HEADING), &body, 16);
    if (*body++ != '\n' || digest_of(0, body, text + size - body) != checksum)
        return false;
    for (const char *at = body; *at; at++)
        room += *at == '\n';
    if (!(entries = calloc(room, sizeof *entries)) || !(lines = calloc(room, sizeof *lines)))
        return false;
    for (char *row = strtok_r(body, "\n", &rest); row; row = strtok_r(NULL, "\n", &rest)) {
        struct line *line = &lines[used++];
        bool is_inner = row[0] == ' ';
        if (!split(row, line) || (is_inner ? !count : line->count != 1))
            return false;
        if (is_inner)
            entries[count - 1].count++;
        else
            entries[count++] = (struct entry){line->key, line->words[0], line + 1, 0};
    }
    for (size_t at = 0; at < count; at++)
        if (!take(&entries[at]))
            return false;
    return true;
}
