/* Writing from inside a program that is not ours, which a file-size limit must not kill. */
#pragma once

#include <stdint.h>
#include <sys/uio.h>

uint64_t file_size_limit(void);
/* As one writev, but it raises neither SIGXFSZ nor SIGPIPE. */
ssize_t write_without_signals(int fd, const struct iovec *parts, int count);
/* Writes "sonde: TEXT" as a line of standard error, in that way. */
void tell_user(const char *text);
