// A stream of bytes to `vxtrace record` through shared memory, so that a call costs no system call.
// What is written outlives the program. The socket only passes the memory, wakes the reader, and
// tells each side that the other has gone. ring.rs is the reader.
#pragma once

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>

namespace {

class Ring {
 public:
  // Connects to the socket at `path`. If that fails, the ring stays closed.
  void Open(const char* path) {
    sockaddr_un address = {AF_UNIX};
    std::strncpy(address.sun_path, path, sizeof address.sun_path - 1);
    socket_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    inode_ = Inode();
    const auto* generic = reinterpret_cast<const sockaddr*>(&address);
    if (TEMP_FAILURE_RETRY(connect(socket_, generic, sizeof address)) != 0) return Close();
    const int file = syscall(SYS_memfd_create, "vxtrace", /*MFD_CLOEXEC=*/1);
    if (ftruncate(file, sizeof(Shared)) == 0) {
      void* const start = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE,
                               MAP_SHARED | MAP_POPULATE, file, 0);
      if (start != MAP_FAILED) shared_ = static_cast<Shared*>(start);
    }
    if (!shared_ || !Pass(file)) Close();
    close(file);
  }

  bool IsOpen() const { return shared_ != nullptr; }

  // Acts as write(2) does. The reader gets all of a short write or none of it.
  ssize_t Write(const char* bytes, size_t size) {
    if (size > kStep) size = kStep;
    const uint32_t written = shared_->written;
    uint32_t waiting;
    while ((waiting = written - shared_->taken) + size > kCapacity) {
      if (!Wake()) return -1;
      usleep(100);
    }
    const size_t at = written % kCapacity, before_end = std::min(size, kCapacity - at);
    std::memcpy(shared_->bytes + at, bytes, before_end);
    std::memcpy(shared_->bytes, bytes + before_end, size - before_end);
    shared_->written.store(written + size, std::memory_order_release);
    // The reader looks now and then by itself.
    const bool is_filling = waiting < kStep && waiting + size >= kStep;
    return is_filling && !Wake() ? -1 : size;
  }

  void Close() {
    if (socket_ >= 0 && Inode() == inode_) close(socket_);
    if (shared_) munmap(shared_, sizeof(Shared));
    socket_ = -1;
    shared_ = nullptr;
  }

 private:
  static constexpr size_t kCapacity = 8 << 20, kStep = kCapacity / 8;

  // The counts of bytes wrap around.
  struct Shared {
    alignas(64) std::atomic<uint32_t> written;
    alignas(64) std::atomic<uint32_t> taken;
    alignas(64) char bytes[kCapacity];
  };

  bool Pass(int file) const {
    char byte = 0;
    iovec content = {&byte, 1};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof file)] = {};
    msghdr message = {};
    message.msg_iov = &content;
    message.msg_iovlen = 1;
    message.msg_control = control;
    message.msg_controllen = sizeof control;
    cmsghdr* const rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof file);
    std::memcpy(CMSG_DATA(rights), &file, sizeof file);
    return TEMP_FAILURE_RETRY(sendmsg(socket_, &message, MSG_NOSIGNAL)) == 1;
  }

  // Returns whether the reader is still there.
  bool Wake() const {
    return Inode() == inode_ &&
           (send(socket_, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1 || errno == EAGAIN);
  }

  // Tells our socket from what a program that closes every file has opened in its place.
  ino_t Inode() const {
    struct stat status;
    return fstat(socket_, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
  }

  int socket_ = -1;
  ino_t inode_ = 0;
  Shared* shared_ = nullptr;
};

}  // namespace
