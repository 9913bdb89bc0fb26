// Refuses to open other processes' memory, as the kernel does under Yama.
#include <fcntl.h>

#include <cerrno>
#include <cstdarg>
#include <string_view>

extern "C" int open(const char* path, int flags, ...) {
  if (std::string_view(path).ends_with("/mem")) {
    errno = EACCES;
    return -1;
  }
  va_list rest;
  va_start(rest, flags);
  const int mode = (flags & O_CREAT) != 0 ? va_arg(rest, int) : 0;
  va_end(rest);
  return openat(AT_FDCWD, path, flags, mode);
}
