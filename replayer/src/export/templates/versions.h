{#- Respells the calls whose usual form only some versions of TIM-VX compile. -#}

{%- macro declarations(body) -%}
{%- if body.contains("ops::Broadcast>") -%}
// It is unsigned since TIM-VX 1.2.
using BroadcastShape = std::vector<std::conditional_t<
    std::is_constructible<tim::vx::ops::Broadcast, tim::vx::Graph*, std::vector<int32_t>>::value,
    int32_t, uint32_t>>;

{% endif -%}
{%- endmacro -%}

{%- macro calls(body) -%}
{{ body.replace("ops::Broadcast>(std::vector<int32_t>", "ops::Broadcast>(BroadcastShape")
       .replace("ops::Elu>()", "ops::Elu>(1.0f)") }}
{%- endmacro -%}
