// The calls of a recorded TIM-VX program, in parts. harness.h explains what is not TIM-VX's.

#include "parts.h"

void repro::replay() {
  Replay replay;
{%- for part in 0..parts %}
  replay.part_{{ part }}();
{%- endfor %}
}
