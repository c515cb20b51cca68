#pragma once
#include "objects.h"

bool changes_unseen(const struct object *memory); /* under the lock */
bool is_foreign_object(handle value, handle kernel);
