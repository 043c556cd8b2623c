// Preloaded into a worker, this makes the driver hang in every compilation.
#include <unistd.h>

#include <cstdio>

extern "C" int vsi_nn_SetupGraph(void*, int) {
  std::puts("waiting for the chip");
  for (;;) pause();
}
