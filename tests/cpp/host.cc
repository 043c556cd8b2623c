// Loads the library in the first argument as TFLite loads a delegate, and runs one of its scenarios.
#include <dlfcn.h>

#include <cstdio>

int main(int, char** arguments) {
  void* library = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
  void* scenario = library ? dlsym(library, arguments[2]) : nullptr;
  if (!scenario) {
    std::puts(dlerror());
    return 100;
  }
  return reinterpret_cast<int (*)()>(scenario)();
}
