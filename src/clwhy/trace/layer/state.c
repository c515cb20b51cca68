/* What all the layer's files share: the driver, the lock and the thread's own state. */
#include "state.h"

struct driver driver;
pthread_mutex_t tables = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t resumed = PTHREAD_COND_INITIALIZER;
bool has_loader;
__thread __attribute__((tls_model("initial-exec"))) struct thread thread;
