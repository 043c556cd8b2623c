{%- import "export/templates/versions.h" as versions -%}
// The calls of a recorded TIM-VX program. harness.h explains what is not TIM-VX's.

#include "harness.h"
{{ includes }}

{% call versions::declarations(body) %}void repro::replay() {
{% call versions::calls(body) %}}
