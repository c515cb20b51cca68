#include "formulas.h"

enum op {
    ADD, SUBTRACT, MULTIPLY, DIVIDE, REMAINDER, EQUALS, AT_MOST, AND, OR, /* of two formulas */
    APART, ARGUMENT, BYTES, PIXELS, START,                                /* of parameters */
    GLOBAL, GROUP, OFFSET,                                                /* of a dimension */
    DIMENSIONS, GROUPED, SHIFTED, NUMBER
};
static const char *const names[NUMBER] = {
    "+", "-", "*", "/", "mod", "=", "<=", "and", "or",
    "apart", "argument", "bytes", "pixels", "start",
    "global", "local", "offset",
    "dimensions", "grouped", "shifted",
};

struct formula {
    enum op op;
    unsigned keys[2];
    int64_t number;
    const struct formula *left, *right;
};

const struct formula *formula_read(const char ***words, struct parameter *parameters,
                                   size_t count) {
    const char *word = **words;
    struct formula *made = word ? calloc(1, sizeof *made) : NULL;
    if (!made)
        return NULL;
    ++*words;
    while (made->op < NUMBER && strcmp(names[made->op], word))
        made->op++;
    if (made->op == NUMBER) {
        char *end;
        made->number = strtoll(word, &end, 10);
        made->number = *end ? UNKNOWN_NUMBER : made->number;
    } else if (made->op <= OR) {
        made->left = formula_read(words, parameters, count);
        made->right = formula_read(words, parameters, count);
        return made->left && made->right ? made : NULL;
    }
    for (int at = 0; made->op <= OFFSET && at <= (made->op == APART); at++) {
        if (!**words || (made->keys[at] = atoi(*(*words)++)) >= (made->op < GLOBAL ? count : 3))
            return NULL;
        if (made->op < GLOBAL)
            parameters[made->keys[at]].is_read = true;
    }
    return made;
}

static inline int64_t side(const struct range *range, sizes all, unsigned dimension) {
    bool is_known = all && dimension < range->dimensions && (int64_t)(uint64_t)all[dimension] >= 0;
    return is_known ? (int64_t)all[dimension] : UNKNOWN_NUMBER;
}

/* The common leaves take no call. */
static inline int64_t operand(const struct formula *formula, const struct invocation *call) {
    if (formula->op == NUMBER)
        return formula->number;
    if (formula->op == ARGUMENT)
        return call->arguments[formula->keys[0]].number;
    if (formula->op == GLOBAL)
        return side(&call->range, call->range.global, formula->keys[0]);
    return formula_value(formula, call);
}

static inline int64_t combined(enum op op, int64_t left, int64_t right) {
    int64_t result;
    if (left == UNKNOWN_NUMBER || right == UNKNOWN_NUMBER)
        return UNKNOWN_NUMBER;
    switch (op) {
    case ADD: return __builtin_add_overflow(left, right, &result) ? UNKNOWN_NUMBER : result;
    case SUBTRACT: return __builtin_sub_overflow(left, right, &result) ? UNKNOWN_NUMBER : result;
    case MULTIPLY: return __builtin_mul_overflow(left, right, &result) ? UNKNOWN_NUMBER : result;
    case EQUALS: return left == right;
    case AT_MOST: return left <= right;
    default:
        if (!right)
            return UNKNOWN_NUMBER;
        if (left >= 0 && right > 0 && !(right & (right - 1))) /* dividing is slow */
            return op == DIVIDE ? left >> __builtin_ctzll(right) : left & (right - 1);
        bool rounds_up = left % right && (left < 0) != (right < 0); /* Python rounds down */
        return op == DIVIDE ? left / right - rounds_up : left % right + (rounds_up ? right : 0);
    }
}

int64_t formula_value(const struct formula *formula, const struct invocation *call) {
    const struct range *range = &call->range;
    const struct argument *all = call->arguments;
    unsigned key = formula->keys[0];
    switch (formula->op) {
    case NUMBER:
    case ARGUMENT:
    case GLOBAL: return operand(formula, call);
    case AND: return operand(formula->left, call) == 1 && operand(formula->right, call) == 1;
    case OR: return operand(formula->left, call) == 1 || operand(formula->right, call) == 1;
    case APART: return !arguments_overlap(&all[key], &all[formula->keys[1]]);
    case BYTES: return all[key].bytes;
    case PIXELS: return all[key].pixels;
    case START: return all[key].start & INT64_MAX;
    case GROUP: return side(range, range->local, key);
    case OFFSET: return range->offset ? side(range, range->offset, key) : 0;
    case DIMENSIONS: return range->dimensions;
    case GROUPED: return range->local != NULL;
    case SHIFTED:
        for (cl_uint at = 0; range->offset && at < range->dimensions; at++)
            if (range->offset[at])
                return 1;
        return 0;
    default:
        return combined(formula->op, operand(formula->left, call), operand(formula->right, call));
    }
}
