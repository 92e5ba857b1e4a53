/* It needs musl, so a process with another C library cannot load it and does not start. */
#include <stdio.h>

__attribute__((constructor)) static void start(void) { puts("preloaded"); }
