{%- import "export/templates/versions.h" as versions -%}
#include "parts.h"

{{ versions::declarations(body) }}void Replay::part_{{ number }}() {
{{ versions::calls(body) }}}
