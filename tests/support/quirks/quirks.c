/* Preloaded, it makes system calls behave as they do in places where the tests cannot run. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NFS takes an exclusive lock only on a file that is open for writing. */
int flock(int fd, int operation) {
  if ((operation & LOCK_EX) != 0 && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY) {
    errno = EBADF;
    return -1;
  }
  return (int)syscall(SYS_flock, fd, operation);
}

/* Older versions of gVisor answer SO_PEERCRED with the credentials of whoever asks. */
int getsockopt(int fd, int level, int name, void* value, socklen_t* size) {
  if (level == SOL_SOCKET && name == SO_PEERCRED) {
    *(struct ucred*)value = (struct ucred){getpid(), geteuid(), getegid()};
    return 0;
  }
  return (int)syscall(SYS_getsockopt, fd, level, name, value, size);
}
