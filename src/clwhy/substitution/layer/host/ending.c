#include "ending.h"

atomic_bool is_ending;

static void note_ending(void) { is_ending = true; }

void watch_for_ending(void) {
    static atomic_bool is_watching;
    if (!is_watching && !atomic_exchange(&is_watching, true)) {
        atexit(note_ending);
        pthread_atfork(NULL, NULL, note_ending);
    }
}
