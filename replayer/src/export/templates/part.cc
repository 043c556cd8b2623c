{%- import "export/templates/versions.h" as versions -%}
#include "parts.h"

{% call versions::declarations(body) %}void Replay::part_{{ number }}() {
{% call versions::calls(body) %}}
