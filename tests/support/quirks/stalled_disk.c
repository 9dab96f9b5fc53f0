/* Preloaded, it makes reads of the file NAME wait for as long as there is a file NAME.stall, as
 * they do on a network disk that has gone away. */
#define _GNU_SOURCE
#undef _FILE_OFFSET_BITS /* With it, the two functions below would have one name. */
#undef _FORTIFY_SOURCE
#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pread64(int fd, void* data, size_t size, off64_t offset) {
  char link[32];
  char target[PATH_MAX];
  char marker[PATH_MAX + 8];
  (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  const ssize_t length = readlink(link, target, sizeof target);
  if (length > 0) {
    (void)snprintf(marker, sizeof marker, "%.*s.stall", (int)length, target);
    while (access(marker, F_OK) == 0) usleep(1000);
  }
  return syscall(SYS_pread64, fd, data, size, offset);
}

ssize_t pread(int fd, void* data, size_t size, off_t offset) {
  return pread64(fd, data, size, offset);
}
