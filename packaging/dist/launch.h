/* What the launcher does to start Sonde under the bundled loader, and start.c undoes. */
#pragma once

/* The first words of the loader's command line. The user's argv[0] and the program follow them. */
#define LOADER_WORDS "sonde\0--library-path\0$ORIGIN\0--preload\0libsonde-start.so\0--argv0"

/*
 * LD_PRELOAD and its like are meant for the watched program, and name libraries that need the
 * server's C library. They pass our loader under another first letter.
 */
#define LOADER_VARIABLE "LD_"
#define HIDDEN_VARIABLE "\1D_"
