// The preload library's connection to `vxtrace record`. If that is missing or breaks, the program
// goes on unrecorded.
#pragma once

#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "bridge.h"

namespace {

// Whether TIM-VX has each constructor that this library has. The worker's loader checks the same.
bool HasEveryConstructor() {
  const char *names = nullptr, *prefix = "_ZN3tim2vx3ops";
  size_t size = 0;
  for (const ElfW(Dyn)* entry = _DYNAMIC; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) names = reinterpret_cast<const char*>(entry->d_un.d_ptr);
    if (entry->d_tag == DT_STRSZ) size = entry->d_un.d_val;
  }
  for (const char* name = names; name < names + size; name += std::strlen(name) + 1) {
    if (std::strstr(name, prefix) == name && !FindSymbol(name)) return false;
  }
  return true;
}

class Connection {
 public:
  // It is never destroyed, because static objects make calls at exit. A forked child gets its own.
  static Connection& Get() {
    static Connection* current = [] {
      pthread_atfork(nullptr, nullptr, [] {
        current->Close();
        current = new Connection;
      });
      return new Connection;
    }();
    return *current;
  }

  // Connects on first use, so that only a process that uses TIM-VX gets a trace.
  bool IsRecording() {
    std::lock_guard<std::recursive_mutex> lock(mutex_);
    if (!has_tried_) Connect();
    return socket_ >= 0;
  }

  // Sends a message that ends with the byte string `data`, which is the program's.
  void Send(Message message, Bytes data = {}) {
    std::lock_guard<std::recursive_mutex> lock(mutex_);
    SendLocked(message << data.size, data);
  }

 private:
  void Connect() {
    has_tried_ = true;
    const char* path = std::getenv(kSocketVariable);
    if (!path) return;
    sockaddr_un address = {AF_UNIX};
    std::strncpy(address.sun_path, path, sizeof address.sun_path - 1);
    socket_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    inode_ = Inode();
    const auto* generic = reinterpret_cast<const sockaddr*>(&address);
    if (TEMP_FAILURE_RETRY(connect(socket_, generic, sizeof address)) != 0) return Close();
    const bool matches = MatchesLibrary() && HasEveryConstructor();
    SendLocked(Greeting(matches), {});
    if (!matches) Close();
  }

  void SendLocked(Message message, Bytes data) {
    if (socket_ < 0) return;
    const auto write_some = [this](const char* bytes, size_t size) {
      const ssize_t count = send(socket_, bytes, size, MSG_NOSIGNAL);
      // The call that is about to crash on a bad pointer is still reported, with zeros.
      static const char kZeros[4096] = {};
      if (count >= 0 || errno != EFAULT) return count;
      return send(socket_, kZeros, std::min(size, sizeof kZeros), MSG_NOSIGNAL);
    };
    // A signal handler that calls `exit` can get here in the middle of a message.
    if (std::exchange(is_sending_, true)) return Close();
    if (Inode() != inode_ || !message.Send(write_some, data)) Close();
    is_sending_ = false;
  }

  // Tells our socket from what a program that closes every file has opened in its place.
  ino_t Inode() const {
    struct stat status;
    return fstat(socket_, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
  }

  void Close() {
    if (socket_ >= 0 && Inode() == inode_) close(socket_);
    socket_ = -1;
  }

  std::recursive_mutex mutex_;
  bool has_tried_ = false;
  bool is_sending_ = false;
  int socket_ = -1;
  ino_t inode_ = 0;
};

// The start of a report about `object`.
Message About(Code code, const void* object) {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return Message(code) << syscall(SYS_gettid) << std::chrono::nanoseconds(now).count()
                       << Address{object};
}

void Report(const Message& message, Bytes data = {}) { Connection::Get().Send(message, data); }

// How many calls of TIM-VX this thread is in.
thread_local int depth = 0;

// A call of TIM-VX. It is true if it is to be reported: if the program made it, and not TIM-VX.
class Call {
 public:
  Call() : is_reported_(depth++ == 0 && Connection::Get().IsRecording()) {}

  // A call that has begun and not ended has thrown.
  ~Call() {
    End(false);
    --depth;
  }

  explicit operator bool() const { return is_reported_; }

  void Begin(const Message& message, Bytes data = {}) {
    Report(message, data);
    is_running_ = true;
  }

  bool End(bool succeeded, const void* result = nullptr, Bytes data = {}) {
    if (is_running_) Report(About(succeeded ? Code::Done : Code::Failed, result), data);
    is_running_ = false;
    return succeeded;
  }

  template <class T>
  std::shared_ptr<T> End(std::shared_ptr<T> result) {
    End(result != nullptr, result.get());
    return result;
  }

 private:
  const bool is_reported_;
  bool is_running_ = false;
};

// A process that does not get here has crashed or was killed, and its trace says so.
__attribute__((destructor)) void ReportExit() { Report(About(Code::Exit, nullptr)); }

}  // namespace
