#include "fusion.h"

/* The line has its kernel, whether it is grouped, and its places. */
static bool read_member(struct fusion *fusion, const struct line *line) {
    struct fix *whole = fusion->whole, *fix = fix_added();
    if (!fix || line->count < 2 || fusion->count == MOST_MEMBERS)
        return false;
    size_t count = line->count - 2, *places = calloc(count + 1, sizeof *places);
    *fix = (struct fix){.entry = whole->entry,
                        .original = line->words[0],
                        .parameter_count = count,
                        .parameters = calloc(count + 1, sizeof *fix->parameters),
                        .whole = whole,
                        .fusion = fusion,
                        .substituted = counter_for(whole->entry->name, "members", "")};
    fusion->members[fusion->count++] = (struct member){fix, plan_number(line->words[1]), places};
    for (size_t at = 0; places && fix->parameters && at < count; at++) {
        if ((places[at] = plan_number(line->words[at + 2])) >= whole->parameter_count)
            return false;
        fix->parameters[at] = whole->parameters[places[at]];
        fix->parameters[at].is_read = true;
        fix->has_local |= fix->parameters[at].kind == LOCAL;
    }
    return places && fix->parameters;
}

bool fusion_read(struct fix *whole) {
    const char *name = whole->entry->name;
    struct fusion *fusion = malloc(sizeof *fusion);
    if (!fusion)
        return false;
    *fusion = (struct fusion){
        .whole = whole,
        .broken = counter_for(name, "turned-away", "the launches follow each other directly"),
        .unlike =
            counter_for(name, "turned-away", "they share their sizes and arguments as before"),
    };
    whole->is_checked = false; /* there is no one original to run on copies */
    EACH_LINE(line, whole->entry, "member")
        if (!read_member(fusion, line))
            return false;
    return fusion->count > 1;
}
