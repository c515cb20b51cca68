#include "fixes.h"

struct fix *fixes;

void fix_left_out(const struct entry *entry, const char *reason, const char *detail) {
    char text[256];
    snprintf(text, sizeof text, "%s %s", reason, detail);
    count_up(counter_for(entry->name, "left-out", text), 1);
}

/* How many there are; -1 if they are damaged or too many. */
static int read_formulas(struct fix *fix, const char **words, const struct formula **to, int room) {
    int count = 0;
    while (*words)
        if (count == room ||
            !(to[count++] = formula_read(&words, fix->parameters, fix->parameter_count)))
            return -1;
    return count;
}

static bool read_launch(struct fix *fix, const struct line *line) {
    size_t count = fix->parameter_count + fix->scratch_count + fix->view_count;
    struct launch *launch = &fix->launches[fix->launch_count];
    if (fix->launch_count++ == MOST_LAUNCHES || !(launch->kernel = line->words[0]) ||
        !(launch->places = malloc((count + 1) * sizeof *launch->places)))
        return false;
    launch->keeps_group = true;
    memset(launch->places, -1, count * sizeof *launch->places);
    for (size_t at = 1; at < line->count; at++) {
        if (plan_number(line->words[at]) >= count)
            return false;
        launch->places[plan_number(line->words[at])] = at - 1;
    }
    return true;
}

/* The lines that follow a launch's. */
static bool read_range(struct fix *fix, struct launch *launch, const struct line *line) {
    const char **words = line->words;
    if (!strcmp(line->key, "global")) {
        int count = read_formulas(fix, words, launch->global, 3);
        return (launch->dimensions = count) && count > 0;
    }
    if (!strcmp(line->key, "offset"))
        return read_formulas(fix, words, launch->offset, 3) == (int)launch->dimensions;
    if (!strcmp(line->key, "local")) {
        launch->keeps_group = false;
        return !*words || read_formulas(fix, words, launch->local, 3) == (int)launch->dimensions;
    }
    if (strcmp(line->key, "resize") || !*words || plan_number(*words) >= fix->parameter_count)
        return false;
    if (!launch->resized)
        launch->resized = calloc(fix->parameter_count, sizeof *launch->resized);
    fix->has_state = true;
    return launch->resized &&
           read_formulas(fix, words + 1, &launch->resized[plan_number(*words)], 1) == 1;
}

static bool read_line(struct fix *fix, const struct line *line) {
    const char **words = line->words;
    if (!strcmp(line->key, "launch"))
        return read_launch(fix, line);
    if (fix->launch_count)
        return read_range(fix, &fix->launches[fix->launch_count - 1], line);
    if (!strcmp(line->key, "require")) {
        struct test *test = &fix->tests[fix->test_count++];
        test->formula = formula_read(&words, fix->parameters, fix->parameter_count);
        test->failures = counter_for(fix->entry->name, "turned-away", *words ? *words : "");
        return test->formula;
    }
    if (!strcmp(line->key, "scratch"))
        return fix->scratch_count < MOST_ADDED &&
               read_formulas(fix, words, &fix->scratch[fix->scratch_count++], 1) == 1;
    if (!strcmp(line->key, "view")) {
        if (line->count != 4 || fix->view_count == MOST_ADDED)
            return false;
        struct view_shape *view = &fix->views[fix->view_count++];
        *view = (struct view_shape){plan_number(words[0]),
                                    {plan_number(words[1]), plan_number(words[2])},
                                    plan_number(words[3])};
        return view->buffer < fix->parameter_count && view->pixel_bytes;
    }
    return line->count || !strcmp(line->key, "parameters") || !strcmp(line->key, "digests");
}

static bool read_parameters(struct fix *fix, const struct line *line) {
    fix->parameter_count = line->count;
    bool is_sound = (fix->parameters = calloc(line->count + 1, sizeof *fix->parameters));
    for (size_t at = 0; is_sound && at < line->count; at++) {
        is_sound = parameter_read(&fix->parameters[at], line->words[at]);
        fix->parameters[at].is_read = fix->is_checked;
        fix->has_local |= fix->parameters[at].kind == LOCAL;
    }
    return is_sound;
}

struct fix *fix_added(void) {
    static struct fix **end = &fixes;
    struct fix *fix = *end = calloc(1, sizeof *fix);
    if (fix)
        end = &fix->next;
    return fix;
}

bool fix_read(struct fix *fix, const struct entry *entry) {
    bool has_checks = log_folder && getenv("CLWHY_EXEC_CHECKS");
    *fix = (struct fix){
        .entry = entry,
        .original = plan_word(entry, "original"),
        .least_items = plan_number(plan_word(entry, "least-items")),
        .tests = calloc(entry->count + 1, sizeof *fix->tests),
        .substituted = counter_for(entry->name, "substituted", ""),
        .small = counter_for(entry->name, "turned-away", "the launch is large enough to gain"),
        .unusual = counter_for(entry->name, "turned-away", "the launch is a plain, valid one"),
        .refused = counter_for(entry->name, "turned-away", "the driver accepts the new launch"),
        .is_checked = has_checks && !plan_number(plan_word(entry, "prints")),
    };
    bool is_sound = fix->original && fix->tests;
    EACH_LINE(line, entry, "parameters") is_sound = is_sound && read_parameters(fix, line);
    for (size_t at = 0; is_sound && at < entry->count; at++)
        is_sound = read_line(fix, &entry->lines[at]);
    fix->has_state |= fix->scratch_count || fix->view_count;
    return is_sound && fix->launch_count;
}
