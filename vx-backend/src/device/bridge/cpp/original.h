// How a hook of the preload library calls the function whose place it takes.
#pragma once

#include "bridge.h"

namespace {

// TIM-VX's own version of the function that calls this.
__attribute__((noinline)) void* FindOriginal() {
  Dl_info caller = {};
  dladdr(__builtin_return_address(0), &caller);
  return FindSymbol(caller.dli_sname);
}

// That function, called with these arguments. A method takes `this` as its first.
#define ORIGINAL(Result, ...)                     \
  ({                                              \
    static void* const original = FindOriginal(); \
    Forward<Result>(original, ##__VA_ARGS__);     \
  })

// Objects go by reference. So do those that are taken by value, if they have a destructor.
template <class T>
using Passed = std::conditional_t<std::is_scalar<T>::value, T, const T&>;

template <class Result, class... Arguments>
Result Forward(void* function, const Arguments&... arguments) {
  return reinterpret_cast<Result (*)(Passed<Arguments>...)>(function)(arguments...);
}

}  // namespace
