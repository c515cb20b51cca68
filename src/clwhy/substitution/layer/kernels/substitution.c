#include "stage.h"

static bool read_fix(const struct entry *entry) { return entry; }
static void start(struct driver *table) { (void)table; }

const struct stage substitution = {"kernel", read_fix, start};
