#include "base/subprocess.h"

#if defined(__linux__)
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#endif

namespace greenseg {

#if defined(__linux__)

Subprocess::Subprocess(const char* program, const char* argument) {
  int pipe_fds[2];
  if (pipe2(pipe_fds, O_CLOEXEC) != 0) return;
  output_fd_ = pipe_fds[0];
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pipe_fds[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  char* argv[] = {const_cast<char*>(program), const_cast<char*>(argument), nullptr};
  if (posix_spawnp(&pid_, program, &actions, nullptr, argv, environ) != 0) pid_ = -1;
  posix_spawn_file_actions_destroy(&actions);
  close(pipe_fds[1]);
}

Subprocess::~Subprocess() {
  if (output_fd_ >= 0) close(output_fd_);
  while (pid_ > 0 && waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) continue;
}

std::string Subprocess::read_output() {
  std::string output;
  char buffer[1024];
  while (true) {
    const ssize_t byte_count = read(output_fd_, buffer, sizeof buffer);
    if (byte_count > 0) {
      output.append(buffer, byte_count);
    } else if (byte_count == 0 || errno != EINTR) {
      return output;
    }
  }
}

#else

Subprocess::Subprocess(const char*, const char*) { static_cast<void>(pid_ + output_fd_); }
Subprocess::~Subprocess() = default;
std::string Subprocess::read_output() { return {}; }

#endif

}  // namespace greenseg
